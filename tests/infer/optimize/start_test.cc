#include "core/infer/optimize/start.h"

#include <gtest/gtest.h>

#include <cmath>

#include "core/infer/optimize/maximize.h"
#include "tests/infer/targets.h"

namespace steelyard::testing {
namespace {

NormalApproximation BasinFromBox(const Target& target, double reach, uint64_t seed,
                                 size_t chain = 0) {
  Random random(seed, Purpose::kTest, chain);
  const auto guess = [&] {
    std::vector<double> position(target.size());
    for (double& x : position) x = reach * (2 * random.Uniform() - 1);
    return target.At(position);
  };
  return FindBasin(target, guess, {.least_climbs = 8, .chain = chain}, random, {})
      .value_or(NormalApproximation());
}

// Unit normals at -10 and 10; the second has this weight beside the first.
Target TwoModes(double weight) {
  return {1, [weight](const double* x, double* gradient) {
            const double left = std::exp(-std::pow(x[0] + 10, 2) / 2);
            const double right = weight * std::exp(-std::pow(x[0] - 10, 2) / 2);
            gradient[0] = -((x[0] + 10) * left + (x[0] - 10) * right) / (left + right);
            return std::log(left + right);
          }};
}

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

TEST(Start, FindsANarrowPeakAndItsShape) {
  const NormalApproximation basin = BasinFromBox(CorrelatedNormal({1e-6, 1e3, 1}, 0.9), 2, 0);
  EXPECT_NEAR(basin.centre.position[0], 0, 1e-6);
  EXPECT_NEAR(basin.metric.Covariance(0, 1), 0.9e-3, 1e-5);
}

TEST(Start, AvoidsTheNeckOfAFunnel) {
  // The highest point has x[0] = -(size - 1) * sd^2.
  for (const size_t size : {10, 200}) {
    for (uint64_t seed = 0; seed < 3; ++seed) {
      EXPECT_GT(BasinFromBox(Funnel(size, 1.5), 2, seed).centre.position[0], -5) << size;
    }
  }
}

TEST(Start, SendsChainsToEveryModeThatMatters) {
  for (size_t chain = 0; chain < 4; ++chain) {
    EXPECT_NEAR(BasinFromBox(TwoModes(0.2), 15, 0, chain).centre.position[0],
                chain % 2 == 0 ? -10 : 10, 0.5);
    EXPECT_NEAR(BasinFromBox(TwoModes(1e-6), 15, 0, chain).centre.position[0], -10, 0.5);
  }
}

}  // namespace
}  // namespace steelyard::testing
