#include <cmath>
#include <numbers>

#include "core/base/random.h"
#include "core/base/text.h"
#include "tests/astro/reference_file.h"
#include "tests/formula/workbench.h"

namespace steelyard::testing {
namespace {

using Long = long double;
constexpr Long kPi = std::numbers::pi_v<Long>;

Long AnomalyByBisection(Long mean, Long e) {
  Long low = mean - 1;
  Long high = mean + 1;
  for (int i = 0; i < 90; ++i) {
    const Long middle = (low + high) / 2;
    (middle - e * std::sin(middle) < mean ? low : high) = middle;
  }
  return low;
}

Long TrueAnomaly(Long turns_from_conjunction, Long e, Long w) {
  const Long stretch = std::sqrt((1 + e) / (1 - e));
  const Long at_conjunction = 2 * std::atan(std::tan((kPi / 2 - w) / 2) / stretch);
  const Long mean =
      at_conjunction - e * std::sin(at_conjunction) + 2 * kPi * turns_from_conjunction;
  return 2 * std::atan(stretch * std::tan(AnomalyByBisection(mean, e) / 2));
}

// Over rings about the star's centre, by the tanh-sinh rule.
double FluxByRings(Long z, Long r, Long u1, Long u2) {
  const auto ring = [&](Long rho) {
    const Long dark = 1 - std::sqrt(std::max(0.0L, 1 - rho * rho));
    const Long cosine =
        rho * z == 0 ? (z < r ? -1 : 1) : (rho * rho + z * z - r * r) / (2 * rho * z);
    return (1 - u1 * dark - u2 * dark * dark) * 2 * rho *
           std::acos(std::clamp(cosine, -1.0L, 1.0L));
  };
  Long hidden = 0;
  const Long first = std::min(std::abs(z - r), 1.0L);
  for (const auto [low, high] :
       {std::array{0.0L, z < r ? first : 0}, {first, std::min(z + r, 1.0L)}}) {
    for (int k = -100; k <= 100 && low < high; ++k) {
      const Long u = kPi / 2 * std::sinh(k / 32.0L);
      hidden += ring(low + (high - low) * (1 + std::tanh(u)) / 2) * (high - low) * kPi / 128 *
                std::cosh(k / 32.0L) / std::pow(std::cosh(u), 2);
    }
  }
  return 1 - hidden / (kPi * (1 - u1 / 3 - u2 / 6));
}

// A function of the column t, all of whose other arguments are parameters.
struct FreeCall : Workbench {
  FreeCall(const std::string& name, size_t count, Values times)
      : Workbench({Column{.name = "t", .numbers = std::move(times)}}), text(name + "(t") {
    for (size_t i = 0; i < count; ++i) {
      scope.parameters[Cat("p", i)] = {.index = i};
      text += Cat(", p", i);
    }
    text += ")";
  }
  Values At(const Values& point) { return Evaluate(text, point); }

  std::string text;
};

TEST(Kepler, SolvesTheEquationUpToTheHighestEccentricities) {
  Values means = Spread("", -7, 7, 301).numbers;
  for (int power = -300; power < 0; power += power < -20 ? 70 : 1)
    means.push_back(std::pow(10, power));
  means.insert(means.end(), {std::numbers::pi, -std::numbers::pi, 1e4});
  FreeCall kepler("kepler", 1, means);
  OnEveryTarget([&] {
    for (const double e : {0.0, 0.01, 0.3, 0.7, 0.95, 0.999, 1 - 1e-7}) {
      const Values anomalies = kepler.At({e});
      for (size_t i = 0; i < means.size(); ++i) {
        const Long exact = means[i] < 1e-15 && means[i] >= 0 ? means[i] / (1 - Long{e})
                                                             : AnomalyByBisection(means[i], e);
        // What the last digit of the mean anomaly is worth.
        const double noise = 1e-15 * std::abs(means[i]) / (1 - e * std::cos(exact));
        ASSERT_NEAR(anomalies[i], exact,
                    1e-11 * (1 - e < 1e-3 ? 1 : 1e-3) * std::abs(exact) + noise + 1e-26)
            << means[i] << ", " << e;
      }
    }
  });
}

TEST(Kepler, VelocitiesMatchRadVelAndTheirDefinition) {
  EXPECT_THAT(FreeCall("kepler_rv", 5, {0, 3, 7.5}).At({11, 3, 5, 0.6, 2}),
              ::testing::Pointwise(::testing::DoubleNear(1e-10),
                                   Values{2.6388101351, -1.2484405096, -0.1634889361}));
  EXPECT_NEAR(Workbench().Constant("kepler_rv(2.999, 11, 3, 5, 0.99, 2)"), 0.7600137441, 1e-10);
  EXPECT_NEAR(Workbench().Constant("kepler_rv(1, 11, 3, 5)"), 5 * std::sin(4 * M_PI / 11), 1e-14);
  const Values times = Spread("", 2.9, 25, 45).numbers;
  FreeCall velocity("kepler_rv", 5, times);
  OnEveryTarget([&] {
    for (const double e : {0.0, 0.2, 0.999}) {
      for (const double w : {-2.0, 0.0, 1.5, 4.7}) {
        const Values values = velocity.At({11, 3, 5, e, w});
        for (size_t i = 0; i < times.size(); ++i) {
          // Near periastron, the last digit of the phase is worth this much.
          const Long f = TrueAnomaly((times[i] - 3.0L) / 11, e, w);
          ASSERT_NEAR(values[i], 5 * (std::cos(f + w) + e * std::cos(w)),
                      3e-14 / std::pow(1 - e, 1.5))
              << e << ", " << w;
        }
      }
    }
  });
}

TEST(Kepler, HasRightGradients) {
  Workbench bench({Spread("t", 0.3, 25, 45)});
  OnEveryTarget([&] {
    for (const char* text :
         {"kepler(a * t + b, c)", "kepler(a, c)", "kepler(t, c * t / 9)",
          "kepler(t, 0.999 - a / 1e3)", "kepler_rv(t, 11 + a, b, c)",
          "kepler_rv(t, 11, 3, a, c, b)", "kepler_rv(t, 11, b, a * t, c, b * t)",
          "kepler_rv(t, 11, b, 5, 0.999 - a / 1e3, c)", "kepler_rv(a, 11, b, 5, c)"}) {
      bench.ExpectRightGradient(text, {0.7, 1.3, 0.3}, 1e-8);
    }
  });
}

TEST(Transit, MatchesTheReferenceLightCurves) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::vector<Values> rows = ReferenceRows("data/planets/transit_reference.csv");
  ASSERT_EQ(rows.size(), 165);
  for (const Values& row : rows) {
    EXPECT_NEAR(FreeCall("transit", 10, {row[10]}).At({row.begin(), row.begin() + 10})[0], row[11],
                row[9] > 0 ? 1e-6 : 1e-9);
  }
}

TEST(Transit, IsExactAtEveryContactAndThroughTheCentre) {
  // At conjunction the separation is b.
  Column z{.name = "z"};
  Column r{.name = "r"};
  for (const double radius : {0.0, 1e-4, 0.1, 0.5, 0.75, 1.0, 1.3, 12.0}) {
    for (const double special : {0.0, radius, std::abs(1 - radius), 1 + radius, 1.0, 0.37}) {
      for (const double offset : {0.0, 1e-15, -1e-15, 1e-9, -1e-9, 1e-3, -1e-3}) {
        z.numbers.push_back(std::abs(special + offset));
        r.numbers.push_back(radius);
      }
    }
  }
  Workbench bench({z, r});
  OnEveryTarget([&] {
    const RowFunction function = bench.Stage("transit(0, 3, 0, r * a, 16, z * b, c, 0.25)");
    const Values fluxes = bench.Evaluate(function, {1, 1, 0.4});
    for (size_t i = 0; i < fluxes.size(); ++i) {
      EXPECT_NEAR(fluxes[i], FluxByRings(z.numbers[i], r.numbers[i], 0.4, 0.25), 2e-12)
          << "z = " << z.numbers[i] << ", r = " << r.numbers[i];
    }
    for (const double slope : bench.Gradient(function, {1, 1, 0.4}))
      EXPECT_TRUE(std::isfinite(slope));
  });
}

// (period, tc, radius, a, b, u1, u2, e, w, exposure), and about how long the transit lasts.
std::pair<Values, double> RandomPlanet(Random& random) {
  const double radius = std::exp(5 * random.Uniform() - 4);
  const double e = std::array{0.0, 0.1, 0.5, 0.9, 0.999}[random.Below(5)];
  const double w = 7 * random.Uniform();
  const double a = (1 + radius) / (1 - e) * (1.2 + 12 * random.Uniform());
  const double b = std::array{0.0, std::abs(1 - radius) + 0.002 * random.Normal(),
                              (1 + radius) * random.Uniform()}[random.Below(3)];
  const double duration =
      3 * (1 + radius) / (M_PI * a) * std::sqrt(1 - e * e) / (1 + e * std::sin(w));
  return {{3, 0, radius, a, b, random.Uniform(), 0.6 * random.Uniform() - 0.3, e, w, 0}, duration};
}

TEST(Transit, FollowsRandomOrbits) {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed, Purpose::kTest);
    const auto [p, duration] = RandomPlanet(random);
    Values times = Spread("", -0.7 * duration, 0.7 * duration, 20).numbers;
    times.insert(times.end(), {0.4, 1.5, -1.1});
    const Values fluxes = FreeCall("transit", 10, times).At(p);
    for (size_t i = 0; i < times.size(); ++i) {
      const Long e = p[7];
      const Long f = TrueAnomaly(times[i] / 3.0L, e, p[8]);
      const Long latus = p[3] * (1 - e * e);
      const Long cos_i = p[4] * (1 + e * std::sin(Long{p[8]})) / latus;
      const Long z = latus / (1 + e * std::cos(f)) *
                     std::hypot(std::cos(f + p[8]), cos_i * std::sin(f + p[8]));
      ASSERT_NEAR(fluxes[i], std::sin(f + p[8]) > 0 ? FluxByRings(z, p[2], p[5], p[6]) : 1, 1e-10)
          << "seed " << seed << " at " << times[i];
    }
  }
}

TEST(Transit, AnExposureIsTheMeanOfItsInstants) {
  constexpr size_t kInstants = 20'000;
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed, Purpose::kTest);
    auto [p, duration] = RandomPlanet(random);
    const double exposure = std::min(3.0, duration * std::exp(4 * random.Uniform() - 3));
    const double t = duration * (random.Uniform() - 0.5);
    const double reach = exposure / 2 * (1 - 1.0 / kInstants);
    const Values instants =
        FreeCall("transit", 10, Spread("", t - reach, t + reach, kInstants).numbers).At(p);
    p[9] = exposure;
    const double error = FreeCall("transit", 10, {t}).At(p)[0] -
                         std::accumulate(instants.begin(), instants.end(), 0.0) / kInstants;
    EXPECT_NEAR(error, 0, 1e-8) << "seed " << seed;
  }
}

TEST(Transit, HasRightGradients) {
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed, Purpose::kTest);
    auto [point, duration] = RandomPlanet(random);
    point[7] = std::max(point[7], 0.01);
    const bool exposed = seed % 2 == 1;
    point[9] = duration / 4;
    point.resize(exposed ? 10 : 9);
    FreeCall transit("transit", point.size(),
                     Spread("", -0.6 * duration, 0.3 * duration, 13).numbers);
    const RowFunction function = transit.Stage(transit.text);
    const Values gradient = transit.Gradient(function, point);
    // Differences lose digits where e is near 1, and exposures are integrated numerically.
    const double tolerance = exposed || point[7] > 0.99 ? 1e-5 : 1e-7;
    const Values scales = {3, duration, point[2],     point[3],     1,
                           1, 1,        1 - point[7], 1 - point[7], duration};
    for (size_t i = 0; i < point.size(); ++i) {
      const auto moved = [&](double step) {
        Values there = point;
        there[i] += step;
        const Values values = transit.Evaluate(function, there);
        return std::accumulate(values.begin(), values.end(), 0.0);
      };
      // A power of two, so that the step is exact.
      const double step = std::exp2(std::floor(std::log2(1e-6 * scales[i])));
      const double expected = (moved(step) - moved(-step)) / (2 * step) * scales[i];
      EXPECT_NEAR(gradient[i] * scales[i], expected, tolerance * (1 + std::abs(expected)))
          << "seed " << seed << ", parameter " << i;
    }
  }
}

TEST(Transit, ArgumentsMayDifferBetweenRows) {
  Workbench bench({Spread("t", -0.1, 0.1, 700)});
  const Values point = {0.1, 0.3, 0.02};
  OnEveryTarget([&] {
    EXPECT_THAT(
        bench.Evaluate(
            "transit(t, 3, 0, if(t < 0, a, 2 * a), 9, b, 0.4, 0.2, exposure = if(t < 0, 0, c))",
            point),
        ::testing::Pointwise(
            ::testing::DoubleNear(1e-14),
            bench.Evaluate("if(t < 0, transit(t, 3, 0, a, 9, b, 0.4, 0.2),"
                           "   transit(t, 3, 0, 2 * a, 9, b, 0.4, 0.2, exposure = c))",
                           point)));
  });
}

TEST(Orbits, UnphysicalArgumentsAreNaNOrIfFixedAnError) {
  Workbench bench({Spread("t", -1, 1, 20)});
  for (const auto& [text, value, words] : std::vector<std::tuple<std::string, double, std::string>>{
           {"kepler(t, #)", 1, "kepler needs e from 0 to below 1"},
           {"kepler_rv(t, 3, 0, b, #)", -0.1, "e from 0"},
           {"kepler_rv(t, #, 0, b)", -3, "positive period"},
           {"transit(t, 3, b, #, 9, 0, 0, 0)", -0.1, "radius"},
           {"transit(t, 3, b, 0.1, #, 0, 0, 0, exposure = 0.1)", -9, "positive a"},
           {"transit(t, 3, b, 0.1, 9, #, 0, 0)", 10, "distance at conjunction"},
           {"transit(t, 3, b, 0.1, 9, 0, #, 0)", 4, "no light"},
           {"transit(t, 3, b, 0.1, 9, 0, 0, 0, #, exposure = 0.1)", 1.5, "e from 0"},
           {"transit(t, 3, b, 0.1, 9, 0, 0, 0, exposure = #)", 1800,
            "no longer than the period"}}) {
    const auto with = [&](const std::string& argument) {
      return std::string(text).replace(text.find('#'), 1, argument);
    };
    ExpectBadInput(bench.Bind(with(FormatNumber(value))), words);
    EXPECT_THAT(bench.Evaluate(with("a"), {value, 0, 0}), ::testing::Each(::testing::IsNan()))
        << text;
  }
  for (const char* exposure : {"0", "0.1"}) {
    EXPECT_THAT(bench.Evaluate(Cat("transit(t, 3, a, 0.1, 9, 0, 0, 0, exposure = ", exposure, ")"),
                               {kNaN, 0, 0}),
                ::testing::Each(::testing::IsNan()));
  }
}

}  // namespace
}  // namespace steelyard::testing
