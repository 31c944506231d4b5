#include "core/infer/optimize/line_scan.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/infer/targets.h"

namespace steelyard::testing {
namespace {

// A broad hill, with ripples far finer than the grid.
LineScan ScanOfRipples(double amplitude, double curvature) {
  const Target target(1, [=](const double* x, double*) {
    return -curvature * x[0] * x[0] + amplitude * std::sin(5000 * x[0]);
  });
  return ScanLine(target, target.At({0}), 0, {-3, -2.1, -0.9, 0.7, 1.6, 2.9}, 500, {});
}

TEST(ScanLine, DoesNotTakeFaintRipplesForASmoothLine) {
  EXPECT_TRUE(ScanOfRipples(0.02, 0.05).unfinished);
  EXPECT_FALSE(ScanOfRipples(0, 0.05).unfinished);
  EXPECT_GT(ScanOfRipples(0.02, 0).maxima.size(), 10);
}

}  // namespace
}  // namespace steelyard::testing
