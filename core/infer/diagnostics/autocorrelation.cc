#include "core/infer/diagnostics/autocorrelation.h"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <unsupported/Eigen/FFT>
#include <vector>

namespace steelyard {
namespace {

// One chain a column, less its own mean.
struct Centred {
  Centred(std::span<const double> values, size_t chains)
      : deviations(Eigen::MatrixXd::Map(values.data(), values.size() / chains, chains)) {
    const Eigen::RowVectorXd means = deviations.colwise().mean();
    deviations.rowwise() -= means;
    const auto length = static_cast<double>(deviations.rows());
    const double biased = deviations.squaredNorm() / deviations.size();
    within = biased * length / (length - 1);
    pooled =
        biased + (means.array() - means.mean()).square().sum() / std::max<size_t>(chains - 1, 1);
  }

  Eigen::MatrixXd deviations;
  // The mean of the chains' variances, and the variance over all chains.
  double within;
  double pooled;
};

// Averaged over the chains. Chains that mix well need only a few lags, which are cheaper summed
// directly; the rest come from one Fourier transform.
class Autocovariance {
 public:
  explicit Autocovariance(const Eigen::MatrixXd& deviations) : deviations_(deviations) {}

  double operator()(size_t lag) {
    if (lag < kDirectLags) {
      const size_t overlap = deviations_.rows() - lag;
      return deviations_.topRows(overlap).cwiseProduct(deviations_.bottomRows(overlap)).sum() /
             deviations_.size();
    }
    if (sums_.empty()) Transform();
    return sums_[lag] / deviations_.size();
  }

 private:
  static constexpr size_t kDirectLags = 128;

  void Transform() {
    Eigen::FFT<double> fft;
    std::vector<double> padded(std::bit_ceil(static_cast<size_t>(2 * deviations_.rows())));
    std::vector<std::complex<double>> spectrum;
    std::vector<std::complex<double>> power(padded.size());
    for (const auto& chain : deviations_.colwise()) {
      std::copy(chain.begin(), chain.end(), padded.begin());
      fft.fwd(spectrum, padded);
      for (size_t i = 0; i < power.size(); ++i) power[i] += std::norm(spectrum[i]);
    }
    fft.inv(sums_, power);
  }

  const Eigen::MatrixXd& deviations_;
  std::vector<double> sums_;
};

double AutocorrelationTime(const Centred& centred) {
  Autocovariance covariance(centred.deviations);
  const auto correlation = [&](size_t lag) {
    return 1 - (centred.within - covariance(lag)) / centred.pooled;
  };
  const size_t length = centred.deviations.rows();
  double time = -1;
  double even = 1;
  double pair = even + correlation(1);
  double least_pair = pair;
  for (size_t lag = 2; lag + 3 < length && pair > 0; lag += 2) {
    least_pair = std::min(least_pair, pair);
    time += 2 * least_pair;
    even = correlation(lag);
    pair = even + correlation(lag + 1);
  }
  // The next even lag steadies the estimate for anticorrelated chains.
  if (even > 0 || pair >= 0) time += even;
  return std::max(time, 1 / std::log10(static_cast<double>(centred.deviations.size())));
}

}  // namespace

double EffectiveSize(std::span<const double> values, const ChainShape& shape) {
  const Centred centred(values, shape.chains);
  if (!(centred.pooled > 0)) return kNaN;
  if (shape.walkers == 1) return shape.size() / AutocorrelationTime(centred);

  const size_t steps = shape.chains * shape.draws;
  const Eigen::RowVectorXd means =
      Eigen::MatrixXd::Map(values.data(), shape.walkers, steps).colwise().mean();
  const Centred ensembles({means.data(), steps}, shape.chains);
  // The walkers of one step are worth no more than as many independent draws.
  const double worth = std::min<double>(shape.walkers, centred.pooled / ensembles.pooled);
  return worth * steps / AutocorrelationTime(ensembles);
}

double RHat(std::span<const double> values, const ChainShape& shape) {
  const Centred centred(values, shape.chains);
  return std::sqrt(centred.pooled / centred.within);
}

}  // namespace steelyard
