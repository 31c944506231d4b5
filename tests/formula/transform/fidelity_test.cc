// A formula means what is written, however the engine regroups it.
#include <cfloat>
#include <cmath>
#include <cstdlib>

#include "core/formula/runtime/scalar_function.h"
#include "core/formula/transform/exponential.h"
#include "tests/formula/transform/random_formula.h"
#include "tests/formula/workbench.h"

namespace steelyard::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::IsNan;

Workbench OneRow(double x, double y = 0) {
  return Workbench({{.name = "x", .numbers = {x}}, {.name = "y", .numbers = {y}}});
}

struct Written {
  const char* text;
  double x;
  double y;
  Values point;
  double value;
};

void ExpectValues(std::initializer_list<Written> cases, double tolerance) {
  OnEveryTarget([&] {
    for (const auto& [text, x, y, point, value] : cases) {
      const double result = OneRow(x, y).Evaluate(text, point)[0];
      EXPECT_TRUE(result == value || std::abs(result - value) <= tolerance * std::abs(value))
          << text << " is " << result << ", not " << value;
    }
  });
}

TEST(Fidelity, AWellScaledRatioDoesNotOverflow) {
  ExpectValues({{"(x / a)^8", 2e44, 0, {1e44, 0, 0}, 256},
                {"(x / a)^2", 3e-200, 0, {1e-200, 0, 0}, 9},
                {"(a * x) * (b * y)", 1e200, 3e200, {1e-200, 1e-200, 0}, 3},
                {"x * a * b", 1e-300, 0, {1e200, 1e200, 0}, 1e100},
                {"x / a", 0x1p-1060, 0, {0x1p-1061, 0, 0}, 2},
                {"a * x / y", 0x1p-1060, 0x1p-1061, {1, 0, 0}, 2},
                {"x * a / 1e200 / 1e200", 1e300, 0, {1, 0, 0}, 1e-100}},
               1e-15);
}

// A logistic stores the exponential of its column where both it and that of the parameter are
// moderate.
TEST(Fidelity, TheExponentialOfAShiftedColumnIsRightAtAnySize) {
  for (const double middle : {0.0, 200.0, 240.0, -720.0, 1e4}) {
    const Column x = Spread("x", middle - 20, middle + 20, 11);
    Workbench bench({x});
    for (const double a : {middle + 0.3, middle - 300, middle + 650}) {
      const Values exps = bench.Evaluate("exp(x - a)", {a, 0, 0});
      const Values shares = bench.Evaluate("logistic(x - a)", {a, 0, 0});
      for (size_t i = 0; i < exps.size(); ++i) {
        const double expected = std::exp(x.numbers[i] - static_cast<long double>(a));
        EXPECT_NEAR(exps[i] / expected, 1, 1e-13) << middle << " " << a;
        EXPECT_NEAR(shares[i] * (1 + 1 / expected), 1, 1e-13) << middle << " " << a;
      }
    }
    for (size_t i = 0; i < x.numbers.size(); ++i)
      EXPECT_EQ(bench.Evaluate("1 - exp(a - x)", {x.numbers[i], 0, 0})[i], 0);
    bench.ExpectRightGradient("logistic(x - a) * exp(b - x / 1000)", {middle + 0.3, 1, 0}, 1e-4);
  }
}

TEST(Fidelity, BracketsKeepTheirDigits) {
  constexpr double kClock = 429228004229873;
  const double normal = -4.5 - std::log(0.01 * std::sqrt(2 * M_PI));
  ExpectValues({{"normal_lpdf((x - a) - b, 0, 0.01)", kClock, 0, {kClock, 0.03, 0}, normal},
                {"normal_lpdf(x - a, b, 0.01)", kClock, 0, {kClock, 0.03, 0}, normal},
                {"(x - 2 * a) - b", kClock, 0, {kClock / 2, 0.03, 0}, -0.03},
                {"(x - a) + y", kClock, 0.03, {kClock, 0, 0}, 0.03},
                {"(x - a) - b + exp(c * y)", kClock, 0, {kClock, 0.03, 1}, 0.97},
                {"(exp(a * x) - exp(a * y)) + b", 30, 30, {1, 1e-9, 0}, 1e-9},
                {"1e20 * (a * x - a * y) + 1e20 * (x / b - 1)", 49, 49, {0.7, 49, 0}, 0}},
               1e-14);
  OnEveryTarget([] {
    Workbench bench = OneRow(kClock);
    const RowFunction weight = Must(bench.Stage("(x - a) - b").Exponentiated());
    EXPECT_NEAR(bench.Evaluate(weight, {kClock, 0.03, 0})[0], std::exp(-0.03), 1e-14);
  });
}

TEST(Fidelity, NothingCrossesAThresholdOrAnEdge) {
  ExpectValues({{"sqrt(1 - x / a)", 0.3, 0, {0.3, 0, 0}, 0},
                {"sqrt(a * x - a * y)", 0.1, 0.1, {0.7, 0, 0}, 0},
                {"sqrt(1 - (x / a)^2)", 49, 0, {49, 0, 0}, 0},
                {"acos(x / a)", 49, 0, {49, 0, 0}, 0},
                {"log(1 - a / x)", 49, 0, {49, 0, 0}, -kInfinity},
                {"log1p(b * (x / a)^2)", 49, 0, {49, -1, 0}, -kInfinity},
                {"log(1 + b * (x / a)^2)", 49, 0, {49, -1, 0}, -kInfinity},
                {"1 / ((x / a)^2 - 1)", 49, 0, {49, 0, 0}, kInfinity},
                {"floor(x / a)", 49, 0, {49, 0, 0}, 1},
                {"1 / floor(a * x)", 0, 0, {-1, 0, 0}, -kInfinity},
                {"mod(x / a, 1)", 49, 0, {49, 0, 0}, 0},
                {"if(x / a >= 1, 5, 7)", 49, 0, {49, 0, 0}, 5},
                {"floor(log10(a * x))", 500, 0, {2, 0, 0}, 3},
                {"floor(x^a)", 10, 0, {3, 0, 0}, 1000},
                {"sqrt(100 - x^a)", 10, 0, {2, 0, 0}, 0}},
               0);
}

Values GradientOf(const char* text, double x, double y, const Values& point) {
  Workbench bench = OneRow(x, y);
  return bench.Gradient(bench.Stage(text), point);
}

TEST(Slopes, AreRightWhereTheArgumentOfALogIsSubnormal) {
  OnEveryTarget([] {
    Workbench bench({Column{.name = "x", .numbers = {37.7, -37.7}}});
    const RowFunction mixture =
        bench.Stage("log(b * exp(-0.5 * (x - a)^2) + (1 - b) * exp(-0.5 * (x + a)^2))");
    EXPECT_THAT(bench.Gradient(mixture, {0.05, 0.3, 0}),
                ElementsAre(DoubleNear(70.7138, 1e-4), DoubleNear(1.7083, 1e-4), 0));
    for (const char* text : {"log(exp(a) + exp(x))", "log(exp(a) + exp(b)) + x"}) {
      EXPECT_NEAR(GradientOf(text, -720, 0, {-720, -720, 0})[0], 0.5, 1e-9) << text;
    }
  });
  Workbench bench;
  const NodeId root = Must(bench.Bind("log(3 * exp(a))"));
  Values gradient(3);
  Must(ScalarFunction::WithGradient(bench.graph, {{root}})).Evaluate({{-720, 0, 0}}, 1, gradient);
  EXPECT_NEAR(gradient[0], 1, 1e-9);
}

TEST(Slopes, AreNeverTurnedIntoZero) {
  OnEveryTarget([] {
    EXPECT_EQ(GradientOf("sqrt(1 - x / a)", 0.3, 0, {0.3, 0, 0})[0], kInfinity);
    EXPECT_EQ(GradientOf("sqrt(a * x - a * y) + 2 * a", 0.1, 0.1, {0.7, 0, 0})[0], 2);
    EXPECT_EQ(GradientOf("sqrt(a * x)^2", 3, 0, {0, 0, 0})[0], 3);
    EXPECT_EQ(GradientOf("sqrt(a * x) + a", 0, 0, {2, 0, 0})[0], 1);
    EXPECT_THAT(GradientOf("sqrt(a * x) - sqrt(a * y)", 4, 1, {0, 0, 0})[0], IsNan());
    // The value does not depend on the base's sign, but its slope by the exponent does not exist.
    EXPECT_THAT(GradientOf("x^a", -2, 0, {2, 0, 0})[0], IsNan());
  });
}

// What one row should give, and how far rounding as written may move that.
struct Expectation {
  RandomFormula::Result result;
  RandomFormula::Real value_error = 0;
  std::vector<RandomFormula::Real> slope_errors = {};
};

std::optional<Expectation> Expect(RandomFormula& formula, size_t row) {
  // Regrouping may cost the last two digits of what the formula as written keeps.
  constexpr double kAllowance = 100;
  Expectation expected;
  RandomFormula::Result& exact = expected.result;
  if (!formula.Evaluate(row, 0, exact)) return std::nullopt;
  expected.value_error = kAllowance * DBL_EPSILON * std::abs(exact.value);
  for (const auto span : exact.spans)
    expected.slope_errors.push_back(kAllowance * DBL_EPSILON * span);
  for (int trial = 0; trial < 4; ++trial) {
    RandomFormula::Result moved;
    if (!formula.Evaluate(row, DBL_EPSILON, moved)) return std::nullopt;
    if (std::isnan(moved.value) != std::isnan(exact.value)) return std::nullopt;
    expected.value_error += kAllowance * std::abs(moved.value - exact.value) / 4;
    for (size_t i = 0; i < exact.slopes.size(); ++i)
      expected.slope_errors[i] += kAllowance * std::abs(moved.slopes[i] - exact.slopes[i]) / 4;
  }
  return expected;
}

struct Tally {
  size_t values = 0;
  size_t slopes = 0;
};

// Checks the formula as a term's rows, and as the log-weights of a bank. Each row's gradient is
// taken apart, with a seed of 0 for the other rows.
void Check(const RandomFormula& formula, std::span<const std::optional<Expectation>> rows,
           Tally& tally) {
  std::vector<Column> columns = formula.columns();
  columns.push_back(Spread("unused", 0, 1, rows.size()));
  Workbench bench(columns);
  const Values& point = formula.point();
  for (size_t i = 0; i < point.size(); ++i) bench.scope.parameters[Cat("p", i)] = {.index = i};
  const RowFunction logarithm = bench.Stage(formula.text());
  const RowFunction weight = Must(logarithm.Exponentiated());
  for (const RowFunction* function : {&logarithm, &weight}) {
    const Values values = bench.Evaluate(*function, point);
    const RowFunction::Point at(*function, point, true);
    for (size_t row = 0; row < rows.size(); ++row) {
      const std::optional<Expectation>& of_row = rows[row];
      if (!of_row) continue;
      SCOPED_TRACE(Cat(function == &weight ? "weight" : "value", " of row ", row));
      auto [expected, error, slope_errors] = *of_row;
      RandomFormula::Real factor = 1;
      if (function == &weight) {
        // A bank takes log-weights instead of any weight that is not finite.
        if (!std::isfinite(values[row]) || error > 1e-3) continue;
        factor = expected.value = std::exp(expected.value);
        error = factor * (error + 1e-13) + kUnseenWeight;
      }
      ++tally.values;
      const auto value = static_cast<double>(expected.value);
      if (!std::isfinite(value)) {
        ASSERT_THAT(values[row], ::testing::NanSensitiveDoubleEq(value));
        continue;
      }
      ASSERT_NEAR(values[row], value, std::isnan(error) ? kUnseenWeight : error);
      if (factor < 1e-90 || factor > 1e90) continue;

      RowFunction::Tiles tiles(at);
      Values totals(function->totals());
      Values gradient(point.size());
      tiles.Forward(0, rows.size());
      for (size_t i = 0; i < rows.size(); ++i) tiles.seed(0)[i] = i == row;
      tiles.Backward(totals.data());
      at.AddGradient(totals, 1, gradient);
      for (size_t i = 0; i < point.size(); ++i) {
        const RandomFormula::Real slope = factor * expected.slopes[i];
        // The last term is far below any slope that would move a parameter of this size.
        const auto allowed =
            static_cast<double>(factor * slope_errors[i] +
                                (function == &weight ? std::abs(slope) * error / factor : 0) +
                                1e-30 * std::abs(value / point[i]) + 1e-290);
        if (!(allowed < 1e280)) continue;
        ++tally.slopes;
        ASSERT_NEAR(gradient[i], slope, allowed) << "by p" << i << " = " << point[i];
      }
    }
  }
}

// Set STEELYARD_RANDOM_FORMULAS for a longer run.
TEST(Fidelity, RandomFormulasMatchHigherPrecision) {
  const char* const asked = std::getenv("STEELYARD_RANDOM_FORMULAS");
  const size_t count = asked == nullptr ? 300 : std::strtoul(asked, nullptr, 10);
  Tally tally;
  for (size_t seed = 0; seed < count; ++seed) {
    Random random(seed, Purpose::kTest);
    RandomFormula formula(random);
    SCOPED_TRACE(Cat("seed ", seed, ": ", formula.text()));
    std::vector<std::optional<Expectation>> rows(RandomFormula::kRows);
    for (size_t row = 0; row < rows.size(); ++row) rows[row] = Expect(formula, row);
    OnEveryTarget([&] { Check(formula, rows, tally); });
  }
  std::printf("%zu formulas: %zu values and %zu slopes compared\n", count, tally.values,
              tally.slopes);
  EXPECT_GT(tally.values, count * RandomFormula::kRows);
  EXPECT_GT(tally.slopes, count * RandomFormula::kRows);
}

}  // namespace
}  // namespace steelyard::testing
