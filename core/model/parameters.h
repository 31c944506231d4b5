// A model's free parameters: their priors, and the spaces that a point can be written in.
// Immutable and thread-safe. Every span has one value for each parameter.
#pragma once

#include <cstddef>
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
  };

  Parameters() = default;
  // `quantiles` maps a point of the unit cube to the parameters.
  Parameters(std::vector<Range> ranges, ScalarFunction log_prior, ScalarFunction quantiles);

  size_t size() const { return ranges_.size(); }
  double min(size_t index) const { return ranges_[index].min; }
  double max(size_t index) const { return ranges_[index].max; }

  // Normalised; -inf outside the bounds. Sets `gradient` unless it is empty.
  double LogPrior(std::span<const double> point, std::span<double> gradient) const;

  // Maps the real line onto each parameter's bounds. Returns the log of the Jacobian.
  double Constrain(std::span<const double> free, std::span<double> point) const;
  void Unconstrain(std::span<const double> point, std::span<double> free) const;

  // Turns a gradient in the user's parameters into one in the unconstrained space, in place.
  void PullBack(std::span<const double> free, std::span<double> gradient, bool add_jacobian) const;

  // False for `flat()` with an infinite bound.
  bool has_proper_prior(size_t index) const { return ranges_[index].proper; }

  // Each parameter's prior quantile. NaN where the prior is not proper.
  void FromUnitCube(std::span<const double> cube, std::span<double> point) const;

 private:
  std::vector<Range> ranges_;
  ScalarFunction log_prior_;
  ScalarFunction quantiles_;
};

}  // namespace steelyard
