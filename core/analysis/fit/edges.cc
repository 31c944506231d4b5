#include "core/analysis/fit/edges.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/analysis/search/initial_point.h"
#include "core/base/thinning.h"

namespace steelyard {
namespace {

// The mean lies 1 sd from a bound that cuts a far tail, and 1.32 sd from one that cuts at the peak.
constexpr double kPressedDistance = 1.3;
// The log-likelihood that is gained at a peak 3 sd beyond the bound.
constexpr double kLeastGainBeyond = 4.5;
// Bounds the time that a model of many parameters spends on this.
constexpr size_t kMostBoundsTried = 20;

// How far the log-posterior rises beyond a bound of one parameter, if that parameter's own prior
// is left out. The others follow it as they do among the draws.
double GainBeyond(const Model& model, const DrawTable& draws, const v1::FitSummary& summary,
                  size_t index, double bound, const Execution& execution) {
  const Parameters& parameters = model.parameters();
  const v1::ParameterSummary& own = summary.parameters(index);
  const ChainShape shape = draws.shape();
  std::vector<double> slopes(parameters.size());
  for (size_t row = 0; row < shape.size(); ++row) {
    const std::span<const double> draw = draws.Parameters(row);
    const double pull = (draw[index] - own.mean()) / own.sd() / own.sd() / shape.size();
    for (size_t i = 0; i < slopes.size(); ++i)
      slopes[i] += pull * (draw[i] - summary.parameters(i).mean());
  }
  const auto height = [&](double value) {
    std::vector<double> point(parameters.size());
    for (size_t i = 0; i < point.size(); ++i) {
      const v1::ParameterSummary& other = summary.parameters(i);
      // A slope within its own noise would only lead astray, this far out.
      const double noise = 3 / std::sqrt(std::fmin(own.ess_bulk(), other.ess_bulk()));
      const bool follows = !other.periodic() && std::abs(slopes[i]) * own.sd() > noise * other.sd();
      point[i] = std::clamp(other.mean() + (follows ? slopes[i] * (value - own.mean()) : 0),
                            parameters.min(i), parameters.max(i));
    }
    point[index] = own.mean();
    const double log_prior = parameters.LogPrior(point, {});
    point[index] = value;
    return log_prior + model.LogLikelihood(point, {}, execution);
  };
  const double at_bound = height(bound);
  // If it falls towards the bound, whatever lies beyond is another peak, as past a pole at 0.
  if (!(at_bound > height(own.mean()))) return 0;
  double gain = 0;
  // The likelihood may peak anywhere from just beyond the bound to far beyond it.
  constexpr int kNearestSds = 4, kFurthestSds = 64;
  for (int sds = kNearestSds; sds <= kFurthestSds; sds *= 2) {
    gain = std::max(gain,
                    height(bound + std::copysign(sds * own.sd(), bound - own.mean())) - at_bound);
  }
  return gain;
}

}  // namespace

std::string DescribePressedBounds(const Model& model, const DrawTable& draws,
                                  const v1::FitSummary& summary, const Execution& execution) {
  const Parameters& parameters = model.parameters();
  std::vector<std::string> pressed;
  for (size_t i = 0, tried = 0; i < parameters.size() && tried < kMostBoundsTried; ++i) {
    const v1::ParameterSummary& entry = summary.parameters(i);
    for (const double bound : {parameters.min(i), parameters.max(i)}) {
      if (entry.periodic() || !(std::abs(entry.mean() - bound) < kPressedDistance * entry.sd()))
        continue;
      ++tried;
      if (GainBeyond(model, draws, summary, i, bound, execution) > kLeastGainBeyond) {
        pressed.push_back(Cat(entry.name(), " = ", bound));
      }
    }
  }
  if (pressed.empty()) return "";
  return Cat("The posterior is pressed against the prior's bound ", absl::StrJoin(pressed, " and "),
             ", and the likelihood peaks over 3 sd beyond it. So the bound sets the answer and its "
             "error, and not the data. Widen the prior, unless the bound is physical.");
}

std::string DescribeUndefinedEdge(const Posterior& posterior, const DrawTable& draws, uint64_t seed,
                                  const Execution& execution) {
  // Each probe is a draw, moved by this part of the gap between two others: about 0.4 sd.
  constexpr double kProbeStep = 0.3;
  constexpr size_t kProbes = 400;
  // Fewer undefined probes than this cut off too little to matter.
  constexpr size_t kLeastUndefined = 3;
  const Model& model = posterior.model();
  const ChainShape shape = draws.shape();
  const std::vector<uint32_t> rows = SpreadEvenly(shape.size(), kProbes, shape.walkers);
  std::vector<std::vector<double>> undefined(rows.size());
  execution.For(rows.size(), [&](size_t n) {
    Random random(seed, Purpose::kImportance, UINT64_MAX, n);
    std::vector<double> position = posterior.Unconstrained(draws.Parameters(rows[n]));
    const std::vector<double> from =
        posterior.Unconstrained(draws.Parameters(random.Below(shape.size())));
    const std::vector<double> to =
        posterior.Unconstrained(draws.Parameters(random.Below(shape.size())));
    for (size_t i = 0; i < position.size(); ++i) position[i] += kProbeStep * (to[i] - from[i]);
    std::vector<double> point = posterior.Constrained(position);
    if (model.parameters().LogPrior(point, {}) > -kInfinity &&
        model.LogLikelihood(point, {}, execution) == -kInfinity) {
      undefined[n] = std::move(point);
    }
  });
  std::erase_if(undefined, [](const std::vector<double>& point) { return point.empty(); });
  if (undefined.size() < kLeastUndefined) return "";
  return absl::StrFormat(
      "The draws press against points where the likelihood is undefined or vanishes, which cut the "
      "posterior: %.1f%% of small steps from them end at one. At %s: %s. Mend the cause, or if the "
      "cut is meant, state it with `min`, `max` or `require`.",
      100.0 * undefined.size() / rows.size(), DescribePoint(model, undefined.front()),
      model.Explain(undefined.front()));
}

}  // namespace steelyard
