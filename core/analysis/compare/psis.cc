#include "core/analysis/compare/psis.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/base/numbers.h"

namespace steelyard {
namespace {

// A shorter tail has no shape to estimate.
constexpr size_t kShortestTail = 5;

double LogOfSum(std::span<const double> logs) {
  const double largest = std::ranges::max(logs);
  double sum = 0;
  for (const double value : logs) sum += std::exp(value - largest);
  return largest + std::log(sum);
}

struct Pareto {
  double k;
  double sigma;

  double Quantile(double p) const {
    return sigma * (k == 0 ? -std::log1p(-p) : std::expm1(-k * std::log1p(-p)) / k);
  }
};

// The posterior mean of Zhang and Stephens (2009), with the paper's weak prior on k, which is
// worth ten values at 0.5. The excesses must be positive and sorted upwards.
Pareto FitPareto(std::span<const double> excesses) {
  const double count = excesses.size();
  const auto shape_at = [&](double theta) {
    double sum = 0;
    for (const double excess : excesses) sum += std::log1p(-theta * excess);
    return sum / count;
  };
  const size_t nodes = 30 + static_cast<size_t>(std::sqrt(count));
  const double quartile = excesses[std::lround(count / 4) - 1];
  std::vector<double> thetas;
  std::vector<double> log_likelihoods;
  for (size_t j = 0; j < nodes; ++j) {
    const double theta = 1 / excesses.back() + (1 - std::sqrt(nodes / (j + 0.5))) / (3 * quartile);
    const double k = shape_at(theta);
    thetas.push_back(theta);
    log_likelihoods.push_back(count * (std::log(-theta / k) - k - 1));
  }
  const double log_total = LogOfSum(log_likelihoods);
  double theta = 0;
  for (size_t j = 0; j < nodes; ++j) theta += thetas[j] * std::exp(log_likelihoods[j] - log_total);
  const double k = shape_at(theta);
  return {(count * k + 10 * 0.5) / (count + 10), -k / theta};
}

}  // namespace

LeftOut LeaveOut(std::span<const double> log_likelihoods, double efficiency) {
  const size_t draws = log_likelihoods.size();
  LeftOut result{.elpd = 0,
                 .log_predictive = LogOfSum(log_likelihoods) - std::log(draws),
                 .pareto_k = kInfinity};
  // The heaviest weights come last, in order, and the heaviest is 1.
  std::vector<double> values(log_likelihoods.begin(), log_likelihoods.end());
  const size_t longest = std::min<size_t>(
      std::ceil(std::min(draws / 5.0, 3 * std::sqrt(draws / efficiency))), draws - 1);
  const auto edge = values.end() - longest - 1;
  std::ranges::nth_element(values, edge, std::greater());
  std::sort(edge, values.end(), std::greater());
  std::vector<double> log_weights;
  log_weights.reserve(draws);
  for (const double value : values) log_weights.push_back(values.back() - value);

  const double cutoff = std::exp(values.back() - *edge);
  std::vector<double> excesses;
  for (const double log_weight : std::span(log_weights).last(longest)) {
    if (std::exp(log_weight) > cutoff) excesses.push_back(std::exp(log_weight) - cutoff);
  }
  // An observation that no parameter affects has equal weights, which are exact.
  if (std::ranges::min(log_weights) > -1e-9) {
    result.pareto_k = 0;
  } else if (excesses.size() >= kShortestTail) {
    const Pareto tail = FitPareto(excesses);
    for (size_t i = 0; i < excesses.size() && std::isfinite(tail.k); ++i) {
      result.pareto_k = tail.k;
      log_weights[draws - excesses.size() + i] =
          std::min(std::log(cutoff + tail.Quantile((i + 0.5) / excesses.size())), 0.0);
    }
  }
  for (size_t i = 0; i < draws; ++i) values[i] += log_weights[i];
  result.elpd = LogOfSum(values) - LogOfSum(log_weights);
  return result;
}

double ParetoLimit(size_t draws) { return std::min(1 - 1 / std::log10(draws), 0.7); }

}  // namespace steelyard
