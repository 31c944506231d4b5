// Changes of coordinates that straighten a curved density and keep its volume, so that one metric
// suits all of it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/infer/density.h"

namespace steelyard {

// Takes from every other coordinate a smooth function of one.
struct Shear {
  static constexpr size_t kTerms = 4;

  size_t axis = 0;
  // The mean and sd of that coordinate.
  double centre = 0;
  double scale = 1;
  // kTerms for each coordinate. The axis's own are 0.
  std::vector<double> coefficients = {};
};

// As many as make the draws clearly more normal, which may be none.
std::vector<Shear> FitShears(std::span<const Point> draws);

// Into the straight coordinates, with the gradient if there is one; and back.
Point Straightened(std::span<const Shear> shears, Point point);
std::vector<double> Bent(std::span<const Shear> shears, std::span<const double> position);

// A density in the straight coordinates. Its arguments must outlive it.
class StraightDensity final : public LogDensity {
 public:
  StraightDensity(const LogDensity& density, std::span<const Shear> shears)
      : density_(density), shears_(shears) {}

  size_t size() const override { return density_.size(); }
  bool Excludes(std::span<const double> position) const override {
    return density_.Excludes(Bent(shears_, position));
  }
  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override;

 private:
  const LogDensity& density_;
  std::span<const Shear> shears_;
};

}  // namespace steelyard
