// All that a sampler or an optimiser knows of a model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "core/base/numbers.h"
#include "core/base/parallel.h"
#include "core/simd/arrays.h"

namespace steelyard {

struct Point;

// A log-density on all of R^n, up to a constant. Many threads may evaluate it at once.
class LogDensity {
 public:
  virtual ~LogDensity() = default;

  virtual size_t size() const = 0;

  // Finite, with a finite gradient, or -inf. Sets `gradient` unless it is empty.
  virtual double Evaluate(std::span<const double> position, std::span<double> gradient,
                          const Execution& execution) const = 0;

  // Whether the density vanishes there by design, as beyond a wall of the prior.
  virtual bool Excludes(std::span<const double> /*position*/) const { return false; }

  // More than 1 if so many points cost less in EvaluateTogether than one by one.
  virtual size_t points_together() const { return 1; }
  // As Evaluate, with a gradient where a point has room for one.
  virtual void EvaluateTogether(std::span<Point> points, const Execution& execution) const;
};

struct Point {
  std::vector<double> position = {};
  // Empty if it was not asked for.
  std::vector<double> gradient = {};
  double log_density = -kInfinity;

  bool possible() const { return log_density > -kInfinity; }

  void Evaluate(const LogDensity& density, const Execution& execution) {
    gradient.resize(position.size());
    log_density = density.Evaluate(position, gradient, execution);
  }
};

inline void LogDensity::EvaluateTogether(std::span<Point> points,
                                         const Execution& execution) const {
  for (Point& point : points)
    point.log_density = Evaluate(point.position, point.gradient, execution);
}

// Calls body(first, size) in parallel, on batches of `count` points for EvaluateTogether. The
// batches depend on the count alone, so each may have a random stream of its own.
inline void ForEachBatch(size_t count, const Execution& execution,
                         absl::FunctionRef<void(size_t, size_t)> body) {
  constexpr size_t kBatch = 32;
  execution.For(DivideUp(count, kBatch), [&](size_t batch) {
    body(batch * kBatch, std::min(kBatch, count - batch * kBatch));
  });
}

inline double SquaredNorm(std::span<const double> values) { return Dot(values, values); }

}  // namespace steelyard
