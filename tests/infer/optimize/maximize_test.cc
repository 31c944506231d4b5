#include "core/infer/optimize/maximize.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/infer/targets.h"

namespace steelyard::testing {
namespace {

TEST(Maximize, FindsRosenbrocksPeakAndItsCurvature) {
  const Target target(2, [](const double* x, double* gradient) {
    const double off = x[1] - x[0] * x[0];
    gradient[0] = 2 * (1 - x[0]) + 400 * x[0] * off;
    gradient[1] = -200 * off;
    return -std::pow(1 - x[0], 2) - 100 * off * off;
  });
  const Peak peak = Maximize(target, target.At({-1.2, 1}), Metric::Identity(2),
                             {.rounds = 20, .tolerance = 1e-7, .polish = true}, {});
  EXPECT_TRUE(peak.converged);
  EXPECT_NEAR(peak.point.position[0], 1, 1e-10);
  // The inverse of [[802, -400], [-400, 200]].
  EXPECT_NEAR(peak.curvature.metric.Covariance(0, 0), 0.5, 1e-4);
  EXPECT_NEAR(peak.curvature.metric.Covariance(0, 1), 1, 1e-4);
}

}  // namespace
}  // namespace steelyard::testing
