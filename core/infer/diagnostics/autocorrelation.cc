#include "core/infer/diagnostics/autocorrelation.h"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <unsupported/Eigen/FFT>
#include <vector>
#include "core/infer/running_moments.h"
#include "core/simd/arrays.h"

namespace steelyard {
namespace {

// Chain after chain, each less its own mean.
struct Centred {
  Centred(std::span<const double> values, size_t chain_count)
      : chains(chain_count),
        length(values.size() / chains),
        deviations(values.begin(), values.end()) {
    RunningMoments of_means;
    for (size_t k = 0; k < chains; ++k) {
      const std::span<double> own = std::span(deviations).subspan(k * length, length);
      const double mean = SumOf(own) / length;
      AddToEach(-mean, own);
      of_means.Add({&mean, 1});
    }
    const double biased = Dot(deviations, deviations) / deviations.size();
    within = biased * length / (length - 1.0);
    pooled = biased + of_means.squares[0] / std::max<size_t>(chains - 1, 1);
  }

  std::span<const double> chain(size_t k) const {
    return std::span(deviations).subspan(k * length, length);
  }

  size_t chains;
  size_t length;
  std::vector<double> deviations;
  // The mean of the chains' variances, and the variance over all chains.
  double within;
  double pooled;
};

// Averaged over the chains. Chains that mix well need only a few lags, which are cheaper summed
// directly; the rest come from one Fourier transform.
class Autocovariance {
 public:
  explicit Autocovariance(const Centred& centred) : centred_(centred) {}

  double operator()(size_t lag) {
    double sum = 0;
    if (lag >= kDirectLags) {
      if (sums_.empty()) Transform();
      sum = sums_[lag];
    }
    for (size_t k = 0; k < centred_.chains && lag < kDirectLags; ++k)
      sum += Dot(centred_.chain(k).first(centred_.length - lag), centred_.chain(k).subspan(lag));
    return sum / centred_.deviations.size();
  }

 private:
  static constexpr size_t kDirectLags = 1024;

  void Transform() {
    Eigen::FFT<double> fft;
    std::vector<double> padded(std::bit_ceil(2 * centred_.length));
    std::vector<std::complex<double>> spectrum;
    std::vector<std::complex<double>> power(padded.size());
    for (size_t k = 0; k < centred_.chains; ++k) {
      std::ranges::copy(centred_.chain(k), padded.begin());
      fft.fwd(spectrum, padded);
      for (size_t i = 0; i < power.size(); ++i) power[i] += std::norm(spectrum[i]);
    }
    fft.inv(sums_, power);
  }

  const Centred& centred_;
  std::vector<double> sums_;
};

double AutocorrelationTime(const Centred& centred) {
  Autocovariance covariance(centred);
  const auto correlation = [&](size_t lag) {
    return 1 - (centred.within - covariance(lag)) / centred.pooled;
  };
  const size_t length = centred.length;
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
  std::vector<double> means(steps);
  for (size_t step = 0; step < steps; ++step)
    means[step] = SumOf(values.subspan(step * shape.walkers, shape.walkers)) / shape.walkers;
  const Centred ensembles(means, shape.chains);
  // The walkers of one step are worth no more than as many independent draws.
  const double worth = std::min<double>(shape.walkers, centred.pooled / ensembles.pooled);
  return worth * steps / AutocorrelationTime(ensembles);
}

double RHat(std::span<const double> values, const ChainShape& shape) {
  const Centred centred(values, shape.chains);
  return std::sqrt(centred.pooled / centred.within);
}

}  // namespace steelyard
