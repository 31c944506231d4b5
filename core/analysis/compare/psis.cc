#include "core/analysis/compare/psis.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/base/numbers.h"
#include "core/infer/diagnostics/pareto.h"

namespace steelyard {
namespace {

// Weights that differ by less than this, in the log, differ by rounding alone.
constexpr double kSameLogWeight = 1e-9;

}  // namespace

LeftOut LeaveOut(std::span<const double> log_likelihoods, double efficiency) {
  const size_t draws = log_likelihoods.size();
  LeftOut result{.elpd = 0,
                 .log_predictive = LogSumExp(log_likelihoods) - std::log(draws),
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
  if (std::ranges::min(log_weights) > -kSameLogWeight) {
    result.pareto_k = 0;
  } else {
    const Pareto tail = FitPareto(excesses);
    for (size_t i = 0; i < excesses.size() && std::isfinite(tail.k); ++i) {
      result.pareto_k = tail.k;
      log_weights[draws - excesses.size() + i] =
          std::min(std::log(cutoff + tail.Quantile((i + 0.5) / excesses.size())), 0.0);
    }
  }
  for (size_t i = 0; i < draws; ++i) values[i] += log_weights[i];
  result.elpd = LogSumExp(values) - LogSumExp(log_weights);
  return result;
}

double ParetoLimit(size_t draws) { return std::min(1 - 1 / std::log10(draws), 0.7); }

}  // namespace steelyard
