#include "core/infer/stand_in/emulated_chain.h"

#include "core/infer/counting_density.h"
#include "core/infer/stand_in/quadratic.h"
#include "tests/infer/targets.h"

namespace steelyard::testing {
namespace {

// x[0] is normal about `mean` with this sd, and x[1] is normal about x[0]^2 with the sd 0.2.
Target Banana(double mean, double sd) {
  return {2, [=](const double* x, double* gradient) {
            const double along = (x[0] - mean) / sd, across = (x[1] - x[0] * x[0]) / 0.2;
            gradient[1] = -across / 0.2;
            gradient[0] = -along / sd - 2 * x[0] * gradient[1];
            return -(along * along + across * across) / 2;
          }};
}

std::vector<Point> DrawsOfBanana(size_t count) {
  Random random(1, Purpose::kTest);
  std::vector<Point> draws(count);
  for (Point& draw : draws) {
    const double x = random.Normal();
    draw = Banana(0, 1).At({x, x * x + 0.2 * random.Normal()});
  }
  return draws;
}

TEST(Shear, StraightensABananaAndKeepsItsDensity) {
  const std::vector<Point> draws = DrawsOfBanana(300);
  const std::vector<Shear> shears = FitShears(draws);
  ASSERT_EQ(shears.size(), 1);
  const Target banana = Banana(0, 1);
  const StraightDensity density(banana, shears);
  double squares = 0, sum = 0;
  for (const Point& draw : draws) {
    const Point straight = Straightened(shears, draw);
    sum += straight.position[1] / draws.size();
    squares += std::pow(straight.position[1], 2) / draws.size();
    Point again{straight.position}, moved = straight;
    again.Evaluate(density, {});
    EXPECT_NEAR(again.log_density, draw.log_density, 1e-10);
    EXPECT_NEAR(again.gradient[0], straight.gradient[0], 1e-9);
    moved.position[0] += 1e-7;
    moved.Evaluate(density, {});
    EXPECT_NEAR((moved.log_density - again.log_density) / 1e-7, again.gradient[0], 1e-4);
  }
  EXPECT_NEAR(std::sqrt(squares - sum * sum), 0.2, 0.03);
}

TEST(Shear, LeavesNormalDrawsAlone) {
  Random random(2, Purpose::kTest);
  std::vector<Point> draws(300);
  for (Point& draw : draws) draw.position = Metric::Identity(6).Draw(std::vector(6, 1.0), random);
  EXPECT_TRUE(FitShears(draws).empty());
}

TEST(Quadratic, FindsTheValueInWhichAFunctionIsQuadratic) {
  // The candidates are x, y, cos(9 y), one that is undefined, x + y and x^2.
  std::vector<Observation> observations;
  for (const Point& draw : DrawsOfBanana(60)) {
    const double x = draw.position[0], y = draw.position[1];
    observations.push_back({{draw.log_density - 1e6, draw.gradient[0], draw.gradient[1]},
                            {x, 1, 0, y, 0, 1, std::cos(9 * y), 0, -9 * std::sin(9 * y),
                             std::log(x), 1 / x, 0, x + y, 1, 1, x * x, 2 * x, 0}});
  }
  const Quadratic quadratic = FitQuadratic(observations, {});
  ASSERT_EQ(quadratic.chosen, (std::vector<uint32_t>{0, 1, 5}));
  const Point far = Banana(0, 1).At({4, 16.1});
  std::vector<double> slopes(3);
  EXPECT_NEAR(quadratic.Evaluate({{4, 16.1, 16}}, slopes), far.log_density - 1e6, 1e-3);
  EXPECT_NEAR(slopes[0] + 8 * slopes[2], far.gradient[0], 1e-3);
  EXPECT_NEAR(slopes[1], far.gradient[1], 1e-3);
}

struct EmulatedRun {
  Diagnostics along;
  EvaluationCounts counts;
  int64_t adapted_until;
};

EmulatedRun RunOnEmulator(const Target& emulator, double start, const Jumps& jumps = {}) {
  constexpr size_t kDraws = 6000;
  const Target banana = Banana(0, 1);
  const CountingDensity counted(banana);
  EmulatedChain chain(counted, emulator, {FitShears(DrawsOfBanana(300)), 2},
                      {.seed = 3, .jumps = jumps},
                      InitialNutsState(banana.At({start, start * start}), Metric(2, {1, 0.2})), 0);
  std::vector<double> xs;
  while (xs.size() < kDraws) {
    chain.Advance({});
    if (chain.state().iteration == chain.state().adapted_until) xs.clear();
    xs.push_back(chain.state().point.position[0]);
  }
  return {Diagnostician({1, kDraws}).Diagnose(xs), counted.counts(), chain.state().adapted_until};
}

TEST(EmulatedChain, IsExactThoughItsEmulatorIsWrong) {
  const EmulatedRun run = RunOnEmulator(Banana(0.4, 1.3), 0);
  ExpectMoments(run.along, 0, 1);
  EXPECT_EQ(run.adapted_until, 0);
  EXPECT_LT(run.counts.gradients, 2500);
}

TEST(EmulatedChain, IsExactBesideJumps) {
  const Jumps jumps{Mixture({{1, {0.5, 1}, Metric(2, {1.5, 2})}}), 4};
  const EmulatedRun run = RunOnEmulator(Banana(0.4, 1.3), 0, jumps);
  ExpectMoments(run.along, 0, 1);
  EXPECT_GT(run.counts.values, 4 * 6000);
}

TEST(EmulatedChain, TurnsToTheTrueDensityWhereItSticks) {
  const EmulatedRun run = RunOnEmulator(Banana(1, 0.2), -1);
  EXPECT_GT(run.adapted_until, 0);
  ExpectMoments(run.along, 0, 1);
}

}  // namespace
}  // namespace steelyard::testing
