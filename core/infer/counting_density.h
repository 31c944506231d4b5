#pragma once

#include <atomic>
#include <cstdint>

#include "core/infer/density.h"

namespace steelyard {

struct EvaluationCounts {
  int64_t gradients = 0;
  // Without a gradient.
  int64_t values = 0;
  // Of both kinds, those at which the density vanished.
  int64_t rejected = 0;
};

// Counts what is asked of another density.
class CountingDensity : public LogDensity {
 public:
  explicit CountingDensity(const LogDensity& density) : density_(density) {}

  size_t size() const override { return density_.size(); }
  bool Excludes(std::span<const double> position) const override {
    return density_.Excludes(position);
  }
  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override {
    return Count(!gradient.empty(), density_.Evaluate(position, gradient, execution));
  }
  void EvaluateTogether(std::span<Point> points, const Execution& execution) const override {
    density_.EvaluateTogether(points, execution);
    for (const Point& point : points) Count(!point.gradient.empty(), point.log_density);
  }

  EvaluationCounts counts() const { return {gradients_, values_, rejected_}; }
  void set_counts(const EvaluationCounts& counts) {
    gradients_ = counts.gradients;
    values_ = counts.values;
    rejected_ = counts.rejected;
  }

 private:
  double Count(bool with_gradient, double value) const {
    (with_gradient ? gradients_ : values_).fetch_add(1, std::memory_order_relaxed);
    if (value == -kInfinity) rejected_.fetch_add(1, std::memory_order_relaxed);
    return value;
  }

  const LogDensity& density_;
  mutable std::atomic<int64_t> gradients_ = 0;
  mutable std::atomic<int64_t> values_ = 0;
  mutable std::atomic<int64_t> rejected_ = 0;
};

}  // namespace steelyard
