#include "core/model/parameters.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"

namespace steelyard {
namespace {

// Stands for the bound itself, which lies infinitely far away in the unconstrained space.
constexpr double kAtBound = 20;

bool HasMin(const Parameters::Range& range) { return range.min > -kInfinity; }
bool HasMax(const Parameters::Range& range) { return range.max < kInfinity; }

}  // namespace

Parameters::Parameters(std::vector<Range> ranges, Graph priors, ScalarFunction log_prior,
                       ScalarFunction quantiles, std::optional<Conditions> conditions)
    : ranges_(std::move(ranges)),
      priors_(std::move(priors)),
      log_prior_(std::move(log_prior)),
      quantiles_(std::move(quantiles)),
      conditions_(std::move(conditions)) {}

bool Parameters::MeetsConditions(std::span<const double> point) const {
  return !conditions_ || conditions_->hold.Evaluate(point, 1, {}) == 1;
}

double Parameters::LogPrior(std::span<const double> point, std::span<double> gradient) const {
  std::ranges::fill(gradient, 0);
  for (size_t i = 0; i < size(); ++i) {
    if (!(point[i] >= min(i) && point[i] <= max(i) && std::isfinite(point[i]))) return -kInfinity;
  }
  if (!MeetsConditions(point)) return -kInfinity;
  const double value =
      log_prior_.Evaluate(point, 1, gradient) - (conditions_ ? conditions_->log_share : 0);
  return std::isfinite(value) ? value : -kInfinity;
}

absl::StatusOr<ScalarFunction> Parameters::LogPriorOf(std::span<const size_t> indices) const {
  Graph graph = priors_;
  NodeId sum = Graph::kZero;
  for (const size_t index : indices) sum = graph.Add(sum, ranges_[index].log_density);
  return ScalarFunction::WithGradient(std::move(graph), {&sum, 1});
}

// One bound gives the exponential map, and two the logistic.
double Parameters::Constrain(std::span<const double> free, std::span<double> point) const {
  double log_jacobian = 0;
  for (size_t i = 0; i < size(); ++i) {
    const Range& range = ranges_[i];
    const double u = free[i];
    if (HasMin(range) && HasMax(range)) {
      // Measured from the nearer bound, which keeps the digits there.
      const double odds = std::exp(-std::abs(u));
      const double width = range.max - range.min;
      const double gap = width * odds / (1 + odds);
      point[i] = u < 0 ? range.min + gap : range.max - gap;
      log_jacobian += std::log(width / ((1 + odds) * (1 + odds))) - std::abs(u);
    } else if (HasMin(range) || HasMax(range)) {
      point[i] = HasMin(range) ? range.min + std::exp(u) : range.max - std::exp(u);
      log_jacobian += u;
    } else {
      point[i] = u;
    }
  }
  return log_jacobian;
}

void Parameters::Unconstrain(std::span<const double> point, std::span<double> free) const {
  const auto log_gap = [](double gap) { return gap == 0 ? -kAtBound : std::log(gap); };
  for (size_t i = 0; i < size(); ++i) {
    const Range& range = ranges_[i];
    const double x = point[i];
    if (HasMin(range) && HasMax(range)) {
      const double width = range.max - range.min;
      free[i] = log_gap((x - range.min) / width) - log_gap((range.max - x) / width);
    } else if (HasMin(range) || HasMax(range)) {
      free[i] = log_gap(HasMin(range) ? x - range.min : range.max - x);
    } else {
      free[i] = x;
    }
  }
}

void Parameters::PullBack(std::span<const double> free, std::span<double> gradient,
                          bool add_jacobian) const {
  for (size_t i = 0; i < size(); ++i) {
    const Range& range = ranges_[i];
    const double u = free[i];
    if (HasMin(range) && HasMax(range)) {
      const double odds = std::exp(-std::abs(u));
      gradient[i] *= (range.max - range.min) * odds / ((1 + odds) * (1 + odds));
      if (add_jacobian) gradient[i] -= std::copysign((1 - odds) / (1 + odds), u);
    } else if (HasMin(range) || HasMax(range)) {
      gradient[i] *= HasMin(range) ? std::exp(u) : -std::exp(u);
      if (add_jacobian) gradient[i] += 1;
    }
  }
}

void Parameters::FromUnitCube(std::span<const double> cube, std::span<double> point) const {
  quantiles_.Evaluate(cube, point);
  for (size_t i = 0; i < size(); ++i) point[i] = std::clamp(point[i], min(i), max(i));
}

}  // namespace steelyard
