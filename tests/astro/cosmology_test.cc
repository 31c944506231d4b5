#include <cmath>

#include "core/base/text.h"
#include "tests/astro/reference_file.h"
#include "tests/formula/workbench.h"

namespace steelyard::testing {
namespace {

TEST(Cosmology, DistmodMatchesAstropy) {
  const Values redshifts = {0.001, 0.01, 0.1, 1, 2.3, 10};
  const std::vector<std::pair<std::string, Values>> cases = {
      {"0.3 + a",
       {28.160294960, 33.175318381, 38.315204574, 44.100237656, 46.327715267, 50.081880818}},
      {"0.32 + a, w0 = -0.75, wa = -0.9",
       {28.159986133, 33.172284198, 38.289702939, 44.037547408, 46.274428027, 50.026683099}},
      {"0.3 + a, ok = 0.1",
       {28.160186468, 33.174240791, 38.305162098, 44.057819572, 46.307396100, 50.173681939}},
      {"0.3 + a, ok = -0.1",
       {28.160403468, 33.176397580, 38.325390727, 44.145266688, 46.345440757, 49.966388742}}};
  Workbench bench({Column{.name = "z", .numbers = redshifts}});
  for (const auto& [arguments, expected] : cases) {
    // By the series, and by each row's own integral.
    for (const char* z : {"z", "z + b"}) {
      EXPECT_THAT(bench.Evaluate(Cat("distmod(", z, ", ", arguments, ")")),
                  ::testing::Pointwise(::testing::DoubleNear(6e-10), expected))
          << arguments;
    }
  }
  EXPECT_NEAR(bench.Constant("distmod(1, 0.3, h0 = 35, zhel = 3)"),
              44.100237656 + 10 * std::log10(2), 6e-10);
  EXPECT_NEAR(bench.Constant("comoving_distance(0.1, 0.32, -0.75, -0.9, 0.1, 68)") / 424.3922647702,
              1, 1e-10);
  EXPECT_NEAR(bench.Constant("comoving_distance(2.3, 0.32, -0.75, -0.9, 0.1, 68)") / 5427.542991122,
              1, 1e-10);
  EXPECT_NEAR(
      bench.Constant("comoving_volume_element(0.1, 0.32, -0.75, -0.9, 0.1, 68)") / 736677046.6912,
      1, 1e-10);
  EXPECT_NEAR(
      bench.Constant("comoving_volume_element(2.3, 0.32, -0.75, -0.9, 0.1, 68)") / 37935526924.69,
      1, 1e-10);
}

// With matter alone, D = 2 (1 - 1 / sqrt(1 + z)) Hubble distances.
TEST(Cosmology, TheSeriesHoldsToItsTolerance) {
  for (const double deepest : {0.05, 1.0, 12.0, 1100.0}) {
    const Column z = Spread("z", deepest / 1000, deepest, 700);
    Workbench bench({z});
    OnEveryTarget([&] {
      for (const char* text : {"distmod(z, a)", "distmod(z + b, a)", "distmod(z, 1)"}) {
        const Values moduli = bench.Evaluate(text, {1, 0, 0});
        for (size_t i = 0; i < moduli.size(); ++i) {
          const double distance = -2 * std::expm1(-std::log1p(z.numbers[i]) / 2) * 299792.458 / 70;
          ASSERT_NEAR(moduli[i], 5 * std::log10((1 + z.numbers[i]) * distance) + 25, 1e-10)
              << text << " at " << z.numbers[i];
        }
      }
    });
  }
}

TEST(Cosmology, HasRightGradients) {
  Workbench bench({Spread("z", 0.02, 2.3, 60)});
  for (const char* name : {"distmod", "comoving_distance", "comoving_volume_element"}) {
    for (const char* arguments :
         {"z, a, b, c", "z, a, ok = c, h0 = 70 + b", "z, a, ok = c - 0.2", "z, a, ok = -c",
          "z * (1 + c), a, b, 0.3, 0.1", "z, a + c * z / 9", "c, a, b", "z, a - 0.3"}) {
      bench.ExpectRightGradient(Cat("log(", name, "(", arguments, "))"), {0.3, -0.9, 0.2});
    }
  }
}

TEST(Cosmology, IsUndefinedPastABounce) {
  // H^2 is negative from z = 0.5 or so, and positive again by z = 30.
  Workbench bench({Column{.name = "z", .numbers = {0.1, 40}}});
  const Values moduli = bench.Evaluate("distmod(z, a, ok = b)", {0.05, -1, 0});
  EXPECT_TRUE(std::isfinite(moduli[0]));
  EXPECT_TRUE(std::isnan(moduli[1]));
}

// A call with these numbers, and with `more` after them.
double ValueOfCall(const std::string& name, const Values& arguments, const std::string& more = "") {
  std::string text = name + "(";
  for (const double argument : arguments) text += FormatNumber(argument) + ", ";
  return Workbench().Constant(text + more + ")");
}

TEST(Cosmology, MatchesCambAtTwelvePoints) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::vector<Values> rows = ReferenceRows("data/desi/camb_reference.csv");
  ASSERT_EQ(rows.size(), 12);
  for (const Values& row : rows) {
    const auto [h0, omega_b, omega_bc, w0, wa, om] =
        std::array{row[0], row[1], row[2], row[3], row[4], row[5]};
    EXPECT_NEAR(ValueOfCall("sound_horizon", {omega_b, omega_bc}) / row[6], 1, 2e-5);
    EXPECT_NEAR(ValueOfCall("theta_star", {omega_b, omega_bc, h0, w0, wa}) / row[8], 1, 1e-5);
    const Values at_2 = {2, om, w0, wa, 0, h0};
    EXPECT_NEAR(ValueOfCall("comoving_distance", at_2, "radiation = 1") / row[9], 1, 1e-7);
    EXPECT_NEAR(ValueOfCall("hubble_rate", at_2, "radiation = 1") / row[10], 1, 1e-7);
  }
}

TEST(Cosmology, MatchesCambWithCurvatureAndEarlyDarkEnergy) {
  // h0, omega_b, omega_bc, w0, wa, ok; then from CAMB 2.1: r_drag, theta_star, D_M(1000), H(300).
  const std::vector<std::array<double, 10>> cases = {
      {68, 0.0222, 0.142, -1, 0, 0.05, 147.34176, 0.0097559556, 14800.712, 205474.39},
      {55, 0.0222, 0.142, -0.7, -1, -0.08, 147.34829, 0.010933754, 13214.138, 205370.03},
      {45, 0.006, 0.06, -1, 0, 0, 202.20863, 0.0085993921, 21057.696, 140842.59},
      {99, 0.039, 0.9, -2, -2, 0, 74.553927, 0.012284976, 6095.3298, 498911.02},
      {70, 0.012, 0.4, -1.4, 0.9, 0.2, 114.43047, 0.010711446, 10121.074, 335628.45},
      {68, 0.0222, 0.142, -0.5, 0.3, 0, 146.99159, 0.0117988, 12210.134, 208223.23},
      {68, 0.035, 0.06, -0.9, 0.68, 0, 164.84409, 0.0095007576, 17387.986, 142015.28},
  };
  for (const auto& [h0, omega_b, omega_bc, w0, wa, ok, drag, angle, distance, rate] : cases) {
    SCOPED_TRACE(Cat(omega_b, ", ", omega_bc, ", ", w0, ", ", wa));
    const double om = (omega_bc + 6.44899375e-4) / (h0 * h0 / 1e4);
    if (w0 + wa < -0.6) {
      EXPECT_NEAR(ValueOfCall("sound_horizon", {omega_b, omega_bc}) / drag, 1, 2e-4);
    }
    EXPECT_NEAR(ValueOfCall("theta_star", {omega_b, omega_bc, h0, w0, wa, ok}) / angle, 1, 3e-5);
    EXPECT_NEAR(ValueOfCall("transverse_distance", {1000, om, w0, wa, ok, h0, 1}) / distance, 1,
                2e-6);
    EXPECT_NEAR(ValueOfCall("hubble_rate", {300, om, w0, wa, ok, h0, 1}) / rate, 1, 5e-6);
  }
}

TEST(Cosmology, TheRateIsTheInverseSlopeOfTheDistance) {
  Workbench bench;
  for (const char* radiation : {"0", "1"}) {
    const std::string call = Cat("(a, 0.3, -0.8, -0.5, 0.1, 60, ", radiation, ")");
    const double slope = bench.Gradient(bench.Stage("comoving_distance" + call), {5, 0, 0})[0];
    EXPECT_NEAR(slope * bench.Evaluate("hubble_rate" + call, {5, 0, 0})[0], 299792.458, 1e-6);
  }
}

TEST(Cosmology, HasRightGradientsWithRadiation) {
  Workbench bench({Spread("z", 0.02, 30, 40)});
  for (const char* name : {"hubble_rate", "transverse_distance", "comoving_volume_element"}) {
    // So small an h0 makes radiation matter.
    for (const char* arguments :
         {"z, a, b, c", "z * (1 + c), a, ok = b / 9", "z, a, b, 0, 0.1, 5 + 9 * c"})
      bench.ExpectRightGradient(Cat("log(", name, "(", arguments, ", radiation = 1))"),
                                {0.3, -0.9, 0.2}, 1e-7);
  }
  for (const char* text : {"sound_horizon(a / 10, c)", "1e3 * theta_star(a / 10, c, 70 + 9 * b)",
                           "1e3 * theta_star(0.022, 0.14, 67, b, a + 0.2, -c / 4)"}) {
    Workbench().ExpectRightGradient(text, {0.3, -0.9, 0.2}, 1e-7);
  }
}

TEST(Cosmology, TheFittedRangeIsEnforced) {
  Workbench bench;
  ExpectBadInput(bench.Bind("sound_horizon(0.049, a)"), "omega_b from 0.005 to 0.04");
  ExpectBadInput(bench.Bind("theta_star(a, 0.01, b)"), "omega_bc from 0.05 to 1");
  ExpectBadInput(bench.Bind("theta_star(0.022, 0.14, 67, -0.3, 0.4)"), "at last scattering");
  ExpectBadInput(bench.Bind("distmod(x, a, radiation = 9e-5)"), "radiation to be 0 or 1");
  EXPECT_TRUE(std::isnan(bench.Evaluate("sound_horizon(a, b)", {0.049, 0.14, 0})[0]));
  EXPECT_TRUE(std::isnan(bench.Evaluate("theta_star(a, b, 67, c)", {0.022, 0.14, 0.1})[0]));
}

}  // namespace
}  // namespace steelyard::testing
