// A density that has evaluated some positions ahead of time, together, because that costs less.
// It gives the same bits as the density behind it, whatever it has foreseen. For one thread.
#pragma once

#include <span>
#include <vector>

#include "core/infer/density.h"

namespace steelyard {

class Foresight : public LogDensity {
 public:
  explicit Foresight(const LogDensity& density) : density_(density) {}

  size_t size() const override { return density_.size(); }
  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override;

  bool Knows(std::span<const double> position, bool with_gradient) const {
    return Find(position, with_gradient) != nullptr;
  }
  // Forgets the points before these. Each has room for its gradient, if that is wanted.
  void Foresee(std::vector<Point> points, const Execution& execution);

 private:
  const Point* Find(std::span<const double> position, bool with_gradient) const;

  const LogDensity& density_;
  std::vector<Point> points_;
};

}  // namespace steelyard
