// Integrals, against closed forms.
#include "core/formula/integral/integral.h"

#include <cmath>

#include "tests/formula/workbench.h"

namespace steelyard::testing {
namespace {

using ::testing::IsNan;
using ::testing::Pointwise;

MATCHER_P(IsWithinRelative, tolerance, "") {
  const auto [value, expected] = arg;
  return std::abs(value - expected) <= tolerance * std::abs(expected) + 1e-300;
}

// Compares the value in each row, and the gradient of their sum, with those of a closed form.
void ExpectSame(Workbench bench, const std::string& integral, const std::string& closed,
                const Values& point) {
  SCOPED_TRACE(integral);
  const RowFunction function = bench.Stage(integral);
  const RowFunction exact = bench.Stage(closed);
  EXPECT_THAT(bench.Evaluate(function, point),
              Pointwise(IsWithinRelative(1e-8), bench.Evaluate(exact, point)));
  const Values gradient = bench.Gradient(function, point);
  const Values expected = bench.Gradient(exact, point);
  for (size_t i = 0; i < point.size(); ++i)
    EXPECT_NEAR(gradient[i], expected[i], 1e-7 * std::abs(expected[i]) + 1e-8) << "parameter " << i;
}

TEST(Integrate, MatchesClosedFormsOfParameters) {
  for (const auto& [integral, closed] : std::vector<std::pair<std::string, std::string>>{
           {"integrate(m^a, m, b, c)", "(c^(a + 1) - b^(a + 1)) / (a + 1)"},
           {"integrate(m^a, m, c, b)", "(b^(a + 1) - c^(a + 1)) / (a + 1)"},
           {"integrate(a, m, b, c)", "a * (c - b)"},
           {"integrate(m, m, b, 1.3)", "(1.3^2 - b^2) / 2"},
           {"integrate(cos(100 * a * m), m, 0, c)", "sin(100 * a * c) / (100 * a)"},
           {"integrate(m^-a, m, 0, c)", "c^(1 - a) / (1 - a)"},
           {"integrate(log(a * m), m, 0, c)", "c * (log(a * c) - 1)"},
           {"integrate(1 / sqrt(1 - m^2) + a, m, -1, 1)", "pi + 2 * a"},
           {"integrate(sqrt(c^2 - m^2), m, 0, c)", "pi * c^2 / 4"},
           {"integrate(m^-(1 + a), m, b, inf)", "b^-a / a"},
           {"integrate(m^b * exp(-m / (1e-9 * c)), m, 0, inf)",
            "exp(lgamma(b + 1)) * (1e-9 * c)^(b + 1)"},
           {"integrate(exp(-a * m^2 + b * m), m, -inf, inf)", "sqrt(pi / a) * exp(b^2 / (4 * a))"},
           {"integrate(exp(m * a), m, -inf, b)", "exp(a * b) / a"},
           {"integrate(abs(m - b), m, 0, c)", "(b^2 + (c - b)^2) / 2"},
           {"integrate(interp(m, [0, 1, 3], [a, b, c]), m, 0, 4)", "(a + b) / 2 + (b + c) + c"},
           {"integrate(integrate(a * m * n, n, 0, m), m, 0, c)", "a * c^4 / 8"},
           {"integrate(comoving_volume_element(m, a), m, 0, b)",
            "comoving_distance(b, a)^3 / 3"}}) {
    OnEveryTarget([&] { ExpectSame(Workbench(), integral, closed, {0.7, 1.3, 4.1}); });
  }
}

TEST(Integrate, FindsNarrowPeaksAndFollowsJumps) {
  for (const auto& [integral, closed] : std::vector<std::pair<std::string, std::string>>{
           {"integrate(m * exp(normal_lpdf(m, c, 1e-4 * a)), m, 0, 1000)", "c"},
           {"integrate(1 + exp(-0.5 * (m - c)^2 / 1e-8), m, 0, 10)", "10 + 1e-4 * sqrt(2 * pi)"},
           {"integrate(exp(normal_lpdf(m, 1e3 * c, a)), m, -inf, inf)", "1"},
           {"integrate(if(m > b and m < b + 1e-3 * a, m, 0), m, 0, 1000)",
            "1e-3 * a * (b + 1e-3 * a / 2)"},
           {"integrate(if(abs(m - c) < 0.01 * a, m, 0), m, 0, 100)", "0.02 * a * c"},
           {"integrate(m * (2 * c - m) > c^2 - 1e-4 * a, m, 0, 100)", "0.02 * sqrt(a)"},
           {"integrate(if(m^2 <= c, a, b), m, 5, 0)", "-(a * sqrt(c) + b * (5 - sqrt(c)))"},
           {"integrate(m * exp(power_law_lpdf(m, 1, b, c)), m, b, 100)",
            "2 / 3 * (c^3 - b^3) / (c^2 - b^2)"}}) {
    ExpectSame(Workbench(), integral, closed, {0.7, 1.3, 4.1});
  }
}

TEST(Integrate, MayReadColumns) {
  for (const auto& [integral, closed] : std::vector<std::pair<std::string, std::string>>{
           {"integrate(m^a, m, b, x)", "(x^(a + 1) - b^(a + 1)) / (a + 1)"},
           {"integrate(exp(-a * m), m, c * x, inf)", "exp(-a * c * x) / a"},
           {"integrate(if(m < b, 0, if(m < c, a, m)), m, 0, x)",
            "if(x < b, 0, if(x < c, a * (x - b), a * (c - b) + (x^2 - c^2) / 2))"},
           // It vanishes with all its derivatives, and is still good to 8 digits.
           {"integrate(if(m > b, exp(-a / (m - b)) / (m - b)^2, 0), m, b, x)",
            "if(x > b, exp(-a / (x - b)) / a, 0)"},
           {"integrate(x^m * a^m, m, 0, c)", "((a * x)^c - 1) / log(a * x)"},
           {"integrate(exp(a * m), m, x, x + b)", "exp(a * x) * expm1(a * b) / a"},
           {"integrate(sin(a * m + y), m, x, c)", "(cos(a * x + y) - cos(a * c + y)) / a"},
           {"a * integrate(m^2, m, 0, x)", "a * x^3 / 3"}}) {
    OnEveryTarget([&] {
      for (const size_t rows : {7, 700})
        ExpectSame(Workbench({Spread("x", 0.01, 9, rows), Spread("y", 3, 1.1, rows)}), integral,
                   closed, {0.7, 1.3, 4.1});
    });
  }
}

TEST(Integrate, GivesTheSameValuesWithAndWithoutTheGradient) {
  Workbench bench({Spread("x", 0.01, 9, kTileRows)});
  const RowFunction function =
      bench.Stage("integrate(m^a * logistic((m - b) / c), m, 0, x) + integrate(m^-a, m, 0, b)");
  const Values point = {0.7, 1.3, 0.01};
  const RowFunction::Point at(function, point, true);
  RowFunction::Tiles tiles(at);
  tiles.Forward(0, kTileRows);
  EXPECT_EQ(Values(tiles.output(0), tiles.output(0) + kTileRows), bench.Evaluate(function, point));
}

TEST(Integrate, NeverGivesANumberForOneThatDiverges) {
  Workbench bench({Spread("x", 1, 2, 100)});
  for (const char* text : {"integrate(1 / m, m, 0, 1)", "integrate(a / m, m, 1, inf)",
                           "integrate(1 / (m - 0.3), m, 0, 1)", "integrate(sin(m), m, 0, inf)",
                           "integrate(1 / (1 - m), m, 0, 1)", "integrate(sqrt(m), m, -1, 1)"}) {
    ExpectBadInput(bench.Bind(text), "here: this integral diverges");
  }
  for (const char* text :
       {"integrate(m^-a, m, 0, 1)", "integrate(m^-a, m, 0, x)", "integrate((m * x)^-a, m, 0, 1)"}) {
    const RowFunction function = bench.Stage(text);
    EXPECT_EQ(FailedIntegral([&] { bench.Evaluate(function, {0.5, 0, 0}); }), "");
    EXPECT_THAT(FailedIntegral([&] {
                  EXPECT_THAT(bench.Evaluate(function, {1, 0, 0}), ::testing::Each(IsNan()));
                }),
                ::testing::HasSubstr("the integral of here diverges"));
  }
}

TEST(Integrate, ATaperThatUnderflowsMayStillBeNormalised) {
  // The taper underflows within 0.007 of b, and its integral soon after.
  Workbench bench({Spread("x", 5.00001, 5.03, 3000)});
  Must(bench.scope.Define("taper(m)",
                          Must(Formula::Parse("if(m > b, logistic(-a / (m - b)), 0)", "taper"))));
  const RowFunction function =
      bench.Stage("taper(x) * (taper(x - 1e-6) / integrate(taper(m), m, b, x))");
  EXPECT_THAT(bench.Evaluate(function, {5, 5, 0}),
              ::testing::Each(::testing::AllOf(::testing::Ge(0), ::testing::Lt(1e-60))));
  EXPECT_THAT(bench.Gradient(function, {5, 5, 0}),
              ::testing::Each(::testing::DoubleNear(0, 1e-55)));
}

TEST(Integrate, AnyOtherDivisionByZeroIsAsWritten) {
  Workbench bench;
  EXPECT_EQ(bench.Evaluate("1e-20 / integrate(m > a, m, 0, 1)", {2, 0, 0})[0], kInfinity);
  EXPECT_THAT(bench.Evaluate("(a - 1) / integrate(m, m, 1, a)", {1, 0, 0})[0], IsNan());
  EXPECT_THAT(bench.Evaluate("x / (2 * integrate(m^a, m, 0, x))", {1, 0, 0})[0], IsNan());
}

TEST(Integrate, RefusesWhatItCannotDo) {
  Workbench bench;
  ExpectBadInput(bench.Bind("integrate(m, 2, 0, 1)"), "expected a name for the variable");
  ExpectBadInput(bench.Bind("integrate(m, m, 0, m)"), "unknown name 'm'");
  ExpectBadInput(bench.Bind("integrate(floor(a * m), m, 0, 1)"), "the jumps of floor");
  ExpectBadInput(
      bench.Bind(
          "integrate(integrate(integrate(integrate(p, p, 0, 1), q, 0, 1), r, 0, 1), s, 0, 1)"),
      "more than 3 deep");
  ExpectBadInput(
      bench.Bind(
          "integrate(integrate(integrate(2 + sin(3e3 * (p + q + r)), p, 0, q), q, 0, r), r, 0, 1)"),
      "diverges");
}

}  // namespace
}  // namespace steelyard::testing
