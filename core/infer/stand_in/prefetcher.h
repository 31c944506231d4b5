// Prefetching (Brockwell 2006): evaluates together the points that a chain will probably propose
// next, because that costs less. It gives the same bits as the density behind it.
#pragma once

#include <span>
#include <vector>

#include "core/infer/density.h"

namespace steelyard {

class Prefetcher : public LogDensity {
 public:
  explicit Prefetcher(const LogDensity& density) : density_(density) {}

  size_t size() const override { return density_.size(); }
  bool Excludes(std::span<const double> position) const override {
    return density_.Excludes(position);
  }
  size_t points_together() const override { return density_.points_together(); }
  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override;
  void EvaluateTogether(std::span<Point> points, const Execution& execution) const override {
    density_.EvaluateTogether(points, execution);
  }

  // Null unless it was prefetched.
  const Point* Find(std::span<const double> position, bool with_gradient) const;
  // Forgets the points before these. Each has room for its gradient, if that is wanted.
  void Prefetch(std::vector<Point> points, const Execution& execution);

 private:
  const LogDensity& density_;
  std::vector<Point> points_;
};

}  // namespace steelyard
