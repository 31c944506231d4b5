// A model's free parameters: their priors, and the spaces that a point can be written in.
// Immutable and thread-safe. Every span has one value for each parameter.
#pragma once

#include <cstddef>
#include <span>

namespace steelyard {

class Parameters {
 public:
  size_t size() const;
  double min(size_t index) const;
  double max(size_t index) const;

  // Normalised; -inf outside the bounds. Sets `gradient` unless it is empty.
  double LogPrior(std::span<const double> point, std::span<double> gradient) const;

  // Maps the real line onto each parameter's bounds. Returns the log of the Jacobian.
  double Constrain(std::span<const double> free, std::span<double> point) const;
  void Unconstrain(std::span<const double> point, std::span<double> free) const;

  // Turns a gradient in the user's parameters into one in the unconstrained space, in place.
  void PullBack(std::span<const double> free, std::span<double> gradient, bool add_jacobian) const;

  // False for `flat()` with an infinite bound.
  bool has_proper_prior(size_t index) const;

  // Each parameter's prior quantile. NaN where the prior is not proper.
  void FromUnitCube(std::span<const double> cube, std::span<double> point) const;
};

}  // namespace steelyard
