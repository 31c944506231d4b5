// A model's free parameters: their priors, and the spaces that a point can be written in.
// Immutable and thread-safe. Every span has one value for each parameter.
#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/formula/runtime/scalar_function.h"

namespace steelyard {

class Parameters {
 public:
  struct Range {
    double min = 0;
    double max = 0;
    bool proper = true;
    // Its two ends are one point.
    bool periodic = false;
    // Its own log-prior, in the graph of the priors.
    NodeId log_density = Graph::kZero;
  };

  // What `require` does to the prior.
  struct Conditions {
    // 1 where all of them hold.
    ScalarFunction hold = {};
    // The log of the part of the prior that they keep, and its standard error.
    double log_share = 0;
    double error = 0;
  };

  Parameters() = default;
  // `quantiles` maps a point of the unit cube to the parameters.
  Parameters(std::vector<Range> ranges, Graph priors, ScalarFunction log_prior,
             ScalarFunction quantiles, std::optional<Conditions> conditions = {});

  size_t size() const { return ranges_.size(); }
  double min(size_t index) const { return ranges_[index].min; }
  double max(size_t index) const { return ranges_[index].max; }
  bool is_bounded(size_t index) const {
    return std::isfinite(min(index)) || std::isfinite(max(index));
  }
  bool is_periodic(size_t index) const { return ranges_[index].periodic; }

  const std::optional<Conditions>& conditions() const { return conditions_; }
  bool MeetsConditions(std::span<const double> point) const;

  // Normalised; -inf outside the bounds, and where a condition fails. Sets `gradient` unless it is
  // empty.
  double LogPrior(std::span<const double> point, std::span<double> gradient) const;

  // The sum of these parameters' own log-priors, with its gradient.
  absl::StatusOr<ScalarFunction> LogPriorOf(std::span<const size_t> indices) const;

  // Maps the real line onto each parameter's bounds. Returns the log of the Jacobian. Both of
  // these may work in place.
  double Constrain(std::span<const double> free, std::span<double> point) const;
  void Unconstrain(std::span<const double> point, std::span<double> free) const;

  // Turns a gradient in the user's parameters into one in the unconstrained space, in place.
  void PullBack(std::span<const double> free, std::span<double> gradient, bool add_jacobian) const;

  // False for `flat()` with an infinite bound.
  bool has_proper_prior(size_t index) const { return ranges_[index].proper; }

  // Each parameter's prior quantile. NaN where the prior is not proper. The point may fail the
  // conditions.
  void FromUnitCube(std::span<const double> cube, std::span<double> point) const;

 private:
  std::vector<Range> ranges_;
  Graph priors_;
  ScalarFunction log_prior_;
  ScalarFunction quantiles_;
  std::optional<Conditions> conditions_;
};

// The value from `low` up to `low + period` that is a whole number of periods from x.
inline double Wrapped(double x, double low, double period) {
  return x - period * std::floor((x - low) / period);
}

}  // namespace steelyard
