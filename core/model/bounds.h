// The bounds of the free parameters, and the map of the real line onto each. One bound gives the
// exponential map, and two the logistic. Every span has one value for each parameter.
#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace steelyard {

class Bounds {
 public:
  // Either may be infinite.
  void Append(double min, double max);

  size_t size() const { return mins_.size(); }
  double min(size_t index) const { return mins_[index]; }
  double max(size_t index) const { return maxes_[index]; }
  std::span<const double> mins() const { return mins_; }
  std::span<const double> maxes() const { return maxes_; }
  bool is_bounded(size_t index) const {
    return std::isfinite(min(index)) || std::isfinite(max(index));
  }

  // Whether each value is finite, and within its bounds.
  bool Contains(std::span<const double> point) const;

  // Returns the log of the Jacobian. Both of these may work in place.
  double Constrain(std::span<const double> free, std::span<double> point) const;
  void Unconstrain(std::span<const double> point, std::span<double> free) const;

  // Turns a gradient in the user's parameters into one in the unconstrained space, in place.
  void PullBack(std::span<const double> free, std::span<double> gradient, bool add_jacobian) const;

  // The first and the end of each stretch that holds bounded parameters, with short gaps.
  std::span<const std::pair<size_t, size_t>> stretches() const { return stretches_; }

 private:
  std::vector<double> mins_;
  std::vector<double> maxes_;
  std::vector<std::pair<size_t, size_t>> stretches_;
};

}  // namespace steelyard
