// Densities whose moments are known, and plain loops that sample them.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "core/infer/density.h"
#include "core/infer/diagnostics/diagnostics.h"

namespace steelyard::testing {

class Target : public LogDensity {
 public:
  // The function always gets a gradient to set.
  using Function = std::function<double(const double* x, double* gradient)>;

  Target(size_t size, Function function) : size_(size), function_(std::move(function)) {}

  size_t size() const override { return size_; }

  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& /*execution*/) const override {
    std::vector<double> unused(gradient.empty() ? size_ : 0);
    const double value =
        function_(position.data(), gradient.empty() ? unused.data() : gradient.data());
    return std::isfinite(value) ? value : -kInfinity;
  }

  Point At(std::vector<double> position) const {
    Point point{.position = std::move(position)};
    point.Evaluate(*this, {});
    return point;
  }

 private:
  size_t size_;
  Function function_;
};

// x[i] has mean i and sd scales[i], and neighbours have this correlation.
inline Target CorrelatedNormal(const std::vector<double>& scales, double correlation) {
  return {scales.size(), [scales, correlation](const double* x, double* gradient) {
            const double rest = 1 - correlation * correlation;
            double last = x[0] / scales[0];
            double sum = last * last;
            gradient[0] = -last / scales[0];
            for (size_t i = 1; i < scales.size(); ++i) {
              const double z = (x[i] - static_cast<double>(i)) / scales[i];
              const double pull = (z - correlation * last) / rest;
              sum += pull * pull * rest;
              gradient[i] = -pull / scales[i];
              gradient[i - 1] += correlation * pull / scales[i - 1];
              last = z;
            }
            return -sum / 2;
          }};
}

// x[0] is the log of a gamma variate of this shape, and x[1] is normal about it with sd 1.
inline Target Skewed(double shape) {
  return {2, [shape](const double* x, double* gradient) {
            gradient[1] = x[0] - x[1];
            gradient[0] = shape - std::exp(x[0]) - gradient[1];
            return shape * x[0] - std::exp(x[0]) - gradient[1] * gradient[1] / 2;
          }};
}

// x[0] is normal with this sd, and is the log of the sd of the rest.
inline Target Funnel(size_t size, double sd) {
  return {size, [size, sd](const double* x, double* gradient) {
            const double precision = std::exp(-2 * x[0]);
            const auto others = static_cast<double>(size - 1);
            double squares = 0;
            for (size_t i = 1; i < size; ++i) {
              squares += x[i] * x[i] * precision;
              gradient[i] = -x[i] * precision;
            }
            gradient[0] = -x[0] / (sd * sd) - others + squares;
            return -x[0] * x[0] / (2 * sd * sd) - others * x[0] - squares / 2;
          }};
}

// The values of each coordinate.
using Trace = std::vector<std::vector<double>>;

inline void Append(const Point& point, Trace& trace) {
  trace.resize(point.position.size());
  for (size_t i = 0; i < trace.size(); ++i) trace[i].push_back(point.position[i]);
}

inline void ExpectMoments(const Diagnostics& found, double mean, double sd) {
  EXPECT_NEAR(found.mean, mean, 4 * found.mcse_mean);
  EXPECT_NEAR(found.sd, sd, 4 * found.mcse_sd);
  EXPECT_LT(found.mcse_mean, 0.06 * sd);
}

}  // namespace steelyard::testing
