#include "core/infer/diagnostics/pareto.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/base/numbers.h"

namespace steelyard {

double LogSumExp(std::span<const double> logs) {
  const double largest = std::ranges::max(logs);
  double sum = 0;
  for (const double value : logs) sum += std::exp(value - largest);
  return largest + std::log(sum);
}

double Pareto::Quantile(double p) const {
  return sigma * (k == 0 ? -std::log1p(-p) : std::expm1(-k * std::log1p(-p)) / k);
}

// The posterior mean of Zhang and Stephens (2009), with the paper's weak prior on k, which is
// worth ten values at 0.5.
Pareto FitPareto(std::span<const double> excesses) {
  constexpr size_t kShortestTail = 5;
  if (excesses.size() < kShortestTail) return {kInfinity, kNaN};
  const double count = excesses.size();
  const auto shape_at = [&](double theta) {
    double sum = 0;
    for (const double excess : excesses) sum += std::log1p(-theta * excess);
    return sum / count;
  };
  const size_t nodes = 30 + static_cast<size_t>(std::sqrt(count));
  const double quartile = excesses[std::lround(count / 4) - 1];
  if (!(quartile > 0)) return {kInfinity, kNaN};
  std::vector<double> thetas;
  std::vector<double> log_likelihoods;
  for (size_t j = 0; j < nodes; ++j) {
    const double theta = 1 / excesses.back() + (1 - std::sqrt(nodes / (j + 0.5))) / (3 * quartile);
    const double k = shape_at(theta);
    thetas.push_back(theta);
    log_likelihoods.push_back(count * (std::log(-theta / k) - k - 1));
  }
  const double log_total = LogSumExp(log_likelihoods);
  double theta = 0;
  for (size_t j = 0; j < nodes; ++j) theta += thetas[j] * std::exp(log_likelihoods[j] - log_total);
  const double k = shape_at(theta);
  return {(count * k + 10 * 0.5) / (count + 10), -k / theta};
}

}  // namespace steelyard
