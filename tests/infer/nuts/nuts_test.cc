#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "core/infer/nuts/nuts_chain.h"
#include "tests/infer/targets.h"

namespace steelyard::testing {
namespace {

constexpr double kEulerGamma = std::numbers::egamma;

struct NutsRun {
  Trace trace = {};
  NutsState state = {};
  int64_t gradients = 0;
  int64_t divergences = 0;

  Diagnostics Of(size_t i) const { return Diagnostician({1, trace[i].size()}).Diagnose(trace[i]); }
};

NutsRun RunNuts(const Target& target, const NutsOptions& options, NutsState state, int draws) {
  Prefetcher prefetcher(target);
  NutsChain chain(prefetcher, options, std::move(state),
                  target.points_together() > 1 ? &prefetcher : nullptr);
  NutsRun run;
  for (int64_t i = -options.warmup; i < draws; ++i) {
    const Transition transition = chain.Advance({}).value_or(Transition());
    if (i < 0) continue;
    Append(chain.state().point, run.trace);
    run.gradients += transition.gradients;
    run.divergences += transition.divergent ? 1 : 0;
  }
  run.state = chain.state();
  return run;
}

NutsState AtOrigin(const Target& target) {
  return InitialNutsState(target.At(std::vector<double>(target.size())),
                          Metric::Identity(target.size()));
}

TEST(Nuts, StretchesTheOneWideDirectionOfALargeDensity) {
  // A unit normal, but for the mean of the coordinates, whose sd is 20 times as large.
  constexpr size_t kSize = 150;
  const Target target(kSize, [](const double* x, double* gradient) {
    const double eased = (1 - 1 / 400.0) * SumOf({x, kSize}) / kSize;
    for (size_t i = 0; i < kSize; ++i) gradient[i] = eased - x[i];
    return Dot({x, kSize}, {gradient, kSize}) / 2;
  });
  const NutsRun run = RunNuts(target, {.warmup = 300}, AtOrigin(target), 1000);
  const Metric& metric = run.state.metric;
  ASSERT_EQ(metric.stretches().size(), 1);
  EXPECT_NEAR(std::sqrt(metric.Covariance(3, 77) * kSize), 20, 4);
  ExpectMoments(run.Of(5), 0, std::sqrt(1 + 399.0 / kSize));
  EXPECT_GT(run.Of(5).ess_bulk, 500);

  const std::vector<double> origin(kSize), z = run.state.point.position;
  std::vector<double> x = origin;
  metric.Move(1, z, x);
  const std::vector<double> again = metric.Whiten(x, origin);
  for (size_t i = 0; i < kSize; ++i) EXPECT_NEAR(again[i], z[i], 1e-10);
}

TEST(Nuts, DrawsIndependentNormalMomenta) {
  Random random(1, Purpose::kTest);
  std::vector<double> values(100'003);
  DrawNormals(random, values);
  const Diagnostics found = Diagnostician({1, values.size()}).Diagnose(values);
  ExpectMoments(found, 0, 1);
  EXPECT_NEAR(found.q95, 1.6449, 0.025);
  EXPECT_NEAR(found.ess_bulk, values.size(), 5000);
}

TEST(Nuts, LearnsADenseMetricForScalesFarApart) {
  const std::vector<double> scales = {1e-5, 1, 300, 2, 0.5};
  const Target target = CorrelatedNormal(scales, 0.99);
  const NutsRun run = RunNuts(target, {.warmup = 200}, AtOrigin(target), 3000);
  for (size_t i = 0; i < scales.size(); ++i) ExpectMoments(run.Of(i), i, scales[i]);
  EXPECT_TRUE(run.state.metric.dense());
  EXPECT_NEAR(run.state.metric.Covariance(0, 1), 0.99e-5, 1e-7);
  EXPECT_LT(run.gradients, 3000 * 7);
}

TEST(Nuts, KeepsADiagonalMetricForManyParameters) {
  const Target target = CorrelatedNormal(std::vector<double>(150, 40.0), 0);
  const NutsRun run = RunNuts(target, {.warmup = 150}, AtOrigin(target), 600);
  EXPECT_FALSE(run.state.metric.dense());
  for (const size_t i : {0, 70, 149}) ExpectMoments(run.Of(i), i, 40);
}

TEST(Nuts, RecoversASkewedDensity) {
  const Target target = Skewed(1);
  const NutsRun run = RunNuts(target, {.warmup = 150}, AtOrigin(target), 40'000);
  const double variance = std::numbers::pi * std::numbers::pi / 6;
  ExpectMoments(run.Of(0), -kEulerGamma, std::sqrt(variance));
  ExpectMoments(run.Of(1), -kEulerGamma, std::sqrt(variance + 1));
}

// Nearly every step must be halved, so this tests that halving is reversible.
TEST(Nuts, IsExactWithAStepFarTooLong) {
  const Target target = Skewed(1);
  NutsState state = AtOrigin(target);
  state.step_size.value = 3;
  const NutsRun run = RunNuts(target, {}, state, 100'000);
  ExpectMoments(run.Of(0), -kEulerGamma, std::numbers::pi / std::sqrt(6));
}

TEST(Nuts, FindsTheTurnOfALargeNormalAtEveryStepSize) {
  const Target target(2000, [](const double* x, double* gradient) {
    for (size_t i = 0; i < 2000; ++i) gradient[i] = -x[i];
    return Dot({x, 2000}, {gradient, 2000}) / 2;
  });
  Random random(1, Purpose::kTest);
  const Metric metric = Metric::Identity(target.size());
  Point point = target.At(metric.Draw(std::vector<double>(target.size()), random));
  Nuts nuts(target);
  for (int hundredths = 20; hundredths < 150; ++hundredths) {
    const double step = hundredths / 100.0;
    // The turn comes after a time of pi, and a tree doubles.
    EXPECT_LT(step * (1 << nuts.Move(metric, step, random, {}, point).depth), 4 * std::numbers::pi)
        << step;
  }
}

// Each coordinate is the log of an exponential variate. The longer step must often be halved.
TEST(Nuts, IsExactInTwoStages) {
  constexpr size_t kSize = 120;
  const Target target(kSize, [](const double* x, double* gradient) {
    double sum = 0;
    for (size_t i = 0; i < kSize; ++i) {
      gradient[i] = 1 - std::exp(x[i]);
      sum += x[i] + gradient[i];
    }
    return sum;
  });
  for (const double step : {0.6, 1.3}) {
    NutsState state = AtOrigin(target);
    state.step_size.value = step;
    const NutsRun run = RunNuts(target, {}, state, 1500);
    std::vector<double> all;
    for (const auto& values : run.trace) all.insert(all.end(), values.begin() + 100, values.end());
    ExpectMoments(Diagnostician({kSize, 1400}).Diagnose(all), -kEulerGamma,
                  std::numbers::pi / std::sqrt(6));
  }
}

// A wrong law of the momentum's length would show first in the spread of the squared radius.
TEST(Nuts, OverrelaxesTheEnergyExactly) {
  constexpr size_t kSize = 101;
  const Target target(kSize, [](const double* x, double* gradient) {
    for (size_t i = 0; i < kSize; ++i) gradient[i] = -x[i];
    return Dot({x, kSize}, {gradient, kSize}) / 2;
  });
  NutsChain chain(target, {.warmup = 100}, AtOrigin(target));
  std::vector<double> squares;
  for (int i = 0; i < 40'100; ++i) {
    ASSERT_TRUE(chain.Advance({}));
    if (i >= 100) squares.push_back(-2 * chain.state().point.log_density);
  }
  ExpectMoments(Diagnostician({1, squares.size()}).Diagnose(squares), kSize, std::sqrt(2 * kSize));
}

TEST(Nuts, ReachesTheNeckOfAFunnelWithoutDiverging) {
  const Target target = Funnel(4, 1.2);
  const NutsRun run = RunNuts(target, {.warmup = 300}, AtOrigin(target), 30'000);
  ExpectMoments(run.Of(0), 0, 1.2);
  EXPECT_NEAR(run.Of(0).q05, -1.645 * 1.2, 0.2);
  EXPECT_LT(run.divergences, 30);
}

TEST(Nuts, DivergesAtAWallAndStaysExact) {
  const Target target(1, [](const double* x, double* gradient) {
    gradient[0] = -x[0];
    return x[0] >= 0 ? -x[0] * x[0] / 2 : -kInfinity;
  });
  const NutsRun run = RunNuts(target, {.warmup = 150}, AtOrigin(target), 10'000);
  ExpectMoments(run.Of(0), std::sqrt(2 / std::numbers::pi), std::sqrt(1 - 2 / std::numbers::pi));
  EXPECT_GT(run.divergences, 100);
}

TEST(StandIn, ReproducesAPolynomialGradient) {
  // The gradient is cubic, so all that a move can lose is the leapfrog's own error.
  const Target target(3, [](const double* x, double* gradient) {
    const double bent = x[1] - 0.2 * x[0] * x[0];
    gradient[0] = -x[0] + 0.4 * x[0] * bent;
    gradient[1] = -bent;
    gradient[2] = -x[2];
    return -(x[0] * x[0] + bent * bent + x[2] * x[2]) / 2;
  });
  Random random(1, Purpose::kTest);
  std::vector<Point> points(300);
  for (Point& point : points) point = target.At(Metric::Identity(3).Draw({{0, 0, 0}}, random));
  const StandIn stand_in = FitStandIn(points, Metric::Identity(3)).value_or(StandIn());
  ASSERT_GE(stand_in.degree, 3);
  double accepted = 0;
  for (int i = 0; i < 500; ++i) {
    accepted += MoveOnStandIn(stand_in, target, false, random, {}, points[0]).acceptance;
  }
  EXPECT_GT(accepted, 0.98 * 500);
}

TEST(StandIn, SavesGradientsOnASkewedDensity) {
  const Target target = Skewed(3);
  const NutsRun run = RunNuts(target, {.warmup = 150, .stand_in = true}, AtOrigin(target), 40'000);
  // The digamma and trigamma functions at 3.
  const double variance = std::numbers::pi * std::numbers::pi / 6 - 1.25;
  ExpectMoments(run.Of(0), 1.5 - kEulerGamma, std::sqrt(variance));
  ExpectMoments(run.Of(1), 1.5 - kEulerGamma, std::sqrt(variance + 1));
  EXPECT_LT(run.gradients, 40'000 / 2);
  EXPECT_GT(run.Of(0).ess_bulk, 40'000);
}

class QuickerTogether : public Target {
 public:
  explicit QuickerTogether(const Target& target) : Target(target) {}

  size_t points_together() const override { return 8; }
  void EvaluateTogether(std::span<Point> points, const Execution& execution) const override {
    ++passes;
    Target::EvaluateTogether(points, execution);
  }

  mutable int passes = 0;
};

TEST(StandIn, PrefetchingChangesNoDrawAndSavesPasses) {
  const Target plain = Skewed(3);
  const QuickerTogether together(plain);
  const NutsOptions options = {.warmup = 150, .stand_in = true};
  EXPECT_EQ(RunNuts(together, options, AtOrigin(plain), 2000).trace,
            RunNuts(plain, options, AtOrigin(plain), 2000).trace);
  EXPECT_GT(together.passes, 1900 / 8);
  EXPECT_LT(together.passes, 2000 / 5);
}

TEST(StandIn, IsExactEvenWhenItIsWrong) {
  const Target target = CorrelatedNormal({1, 2}, 0.5);
  const StandIn wrong{{0.7, 0}, Metric::Identity(2), 2, 1, {0.3, 0, 0, 0.4, -0.2, 0.1}};
  Random random(2, Purpose::kTest);
  Point point = target.At({0, 0});
  Trace trace;
  for (int i = 0; i < 60'000; ++i) {
    MoveOnStandIn(wrong, target, false, random, {}, point);
    Append(point, trace);
  }
  ExpectMoments(Diagnostician({1, 60'000}).Diagnose(trace[0]), 0, 1);
  ExpectMoments(Diagnostician({1, 60'000}).Diagnose(trace[1]), 1, 2);
}

TEST(StandIn, IsDroppedAfterWarmUpIfTheChainSticks) {
  const Target target = CorrelatedNormal({1, 1}, 0);
  NutsState state = AtOrigin(target);
  state.stand_in = {{6, 6}, Metric::Identity(2), 20, 1, std::vector<double>(6)};
  const NutsRun run = RunNuts(target, {.stand_in = true}, state, 2000);
  EXPECT_FALSE(run.state.stand_in.has_value());
  ExpectMoments(run.Of(1), 1, 1);
}

TEST(StandIn, IsDroppedWhereItFitsBadly) {
  const Target target = Funnel(12, 1.5);
  const NutsRun run = RunNuts(target, {.warmup = 200, .stand_in = true}, AtOrigin(target), 1);
  EXPECT_FALSE(run.state.stand_in.has_value());
}

}  // namespace
}  // namespace steelyard::testing
