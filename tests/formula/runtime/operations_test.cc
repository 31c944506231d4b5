#include <cfloat>
#include <cmath>
#include <map>

#include "core/base/random.h"
#include "core/formula/runtime/scalar_function.h"
#include "tests/formula/workbench.h"

namespace steelyard::testing {
namespace {

using Exact = long double;
using Reference = Exact (*)(Exact, Exact, Exact);

#define EXACT(expression)                                                                     \
  []([[maybe_unused]] Exact a, [[maybe_unused]] Exact b, [[maybe_unused]] Exact c) -> Exact { \
    return expression;                                                                        \
  }

Exact OrNaN(Exact a, Exact b, Exact result) {
  return std::isnan(a) || std::isnan(b) ? NAN : result;
}

bool IsWhole(Exact x) { return std::trunc(x) == x && std::abs(x) <= 0x1p53L; }

// In extended precision, and apart from the table under test.
const std::map<Op, Reference> kReferences = {
    {Op::kAdd, EXACT(a + b)},
    {Op::kSubtract, EXACT(a - b)},
    {Op::kMultiply, EXACT(a* b)},
    {Op::kDivide, EXACT(a / b)},
    {Op::kNegate, EXACT(-a)},
    {Op::kPower, EXACT(std::pow(a, b))},
    {Op::kLess, EXACT(a < b)},
    {Op::kLessOrEqual, EXACT(a <= b)},
    {Op::kEqual, EXACT(a == b)},
    {Op::kNotEqual, EXACT(a != b)},
    {Op::kAnd, EXACT(a != 0 && b != 0)},
    {Op::kOr, EXACT(a != 0 || b != 0)},
    {Op::kIf, EXACT(a != 0 ? b : c)},
    {Op::kExp, EXACT(std::exp(a))},
    {Op::kExpm1, EXACT(std::expm1(a))},
    {Op::kLog, EXACT(std::log(a))},
    {Op::kLog1p, EXACT(std::log1p(a))},
    {Op::kLog10, EXACT(std::log10(a))},
    {Op::kSqrt, EXACT(std::sqrt(a))},
    {Op::kAbs, EXACT(std::abs(a))},
    {Op::kFloor, EXACT(std::floor(a))},
    {Op::kCeil, EXACT(std::ceil(a))},
    {Op::kRound, EXACT(std::isinf(a) ? a : a - std::remainder(a, 1.0L))},
    {Op::kSign, EXACT(OrNaN(a, a, (a > 0) - (a < 0)))},
    {Op::kMod, EXACT(std::fmod(a, b) + (std::fmod(a, b) * b < 0 ? b : 0))},
    {Op::kBitAnd, EXACT(IsWhole(a) && IsWhole(b) ? Exact(std::llround(a) & std::llround(b)) : NAN)},
    {Op::kMin, EXACT(OrNaN(a, b, std::fmin(a, b)))},
    {Op::kMax, EXACT(OrNaN(a, b, std::fmax(a, b)))},
    {Op::kSin, EXACT(std::sin(a))},
    {Op::kCos, EXACT(std::cos(a))},
    {Op::kTan, EXACT(std::tan(a))},
    {Op::kAsin, EXACT(std::asin(a))},
    {Op::kAcos, EXACT(std::acos(a))},
    {Op::kAtan, EXACT(std::atan(a))},
    {Op::kAtan2, EXACT(std::atan2(a, b))},
    {Op::kSinh, EXACT(std::sinh(a))},
    {Op::kCosh, EXACT(std::cosh(a))},
    {Op::kTanh, EXACT(std::tanh(a))},
    {Op::kErf, EXACT(std::erf(a))},
    {Op::kErfc, EXACT(std::erfc(a))},
    {Op::kLgamma, EXACT(std::lgamma(a))},
    {Op::kLogistic, EXACT(1 / (1 + std::exp(-a)))},
    {Op::kLogAddExp,
     EXACT(std::fmax(std::abs(a), std::abs(b)) < 1e4 || std::isinf(a) || std::isinf(b)
               ? (std::isinf(a) || std::isinf(b) ? OrNaN(a, b, std::fmax(a, b))
                                                 : std::log(std::exp(a) + std::exp(b)))
               : OrNaN(a, b, std::fmax(a, b)))},
    {Op::kIsFinite, EXACT(std::isfinite(a))},
};

const Values kEdges = {0.0,         -0.0,         1,         -1,         2,     -2,
                       0.5,         -0.5,         3,         10,         1e-9,  -1e-9,
                       DBL_MIN,     4e-320,       -4e-320,   1e-200,     1e200, -1e200,
                       DBL_MAX,     -DBL_MAX,     707.9,     709.7,      710,   -707.9,
                       -730,        -745,         -746.5,    26,         -26,   1 - 0x1p-53,
                       1 + 0x1p-52, -1 + 0x1p-53, kInfinity, -kInfinity, kNaN};

// Every pair of edge values, then random ones of all sizes.
std::array<Values, 3> Arguments() {
  std::array<Values, 3> arguments;
  Random random(1, Purpose::kTest);
  for (const double a : kEdges) {
    for (const double b : kEdges) {
      arguments[0].push_back(a);
      arguments[1].push_back(b);
      arguments[2].push_back(kEdges[random.Below(kEdges.size())]);
    }
  }
  for (Values& values : arguments) {
    while (values.size() < 8 * kTileRows)
      values.push_back(random.Normal() * std::pow(10, 1.5 * random.Normal()));
  }
  return arguments;
}

// One instruction, exactly as it is, over all the rows.
Values RunAlone(Op op, size_t arity, std::array<Values, 3>& arguments) {
  Graph graph;
  TileProgram::Plan plan;
  for (size_t i = 0; i < arity; ++i) plan.leaves.push_back(graph.Leaf(Op::kInput, i));
  plan.results[0] = {op == Op::kPower ? graph.Power(plan.leaves[0], plan.leaves[1])
                                      : graph.Apply(op, plan.leaves)};
  const TileProgram program(graph, ScalarProgram(), plan);
  TileRunner runner(program, nullptr, nullptr, 0);
  Values results;
  for (size_t first = 0; first < arguments[0].size(); first += kTileRows) {
    for (size_t i = 0; i < arity; ++i) runner.SetLeaf(i, &arguments[i][first]);
    runner.Run(TileProgram::kForward, kTileRows);
    std::copy_n(runner.result(TileProgram::kForward, 0), kTileRows, std::back_inserter(results));
  }
  return results;
}

// A few rounding errors of the result, or of what it was computed from where that cancels.
double Allowance(Op op, double expected) {
  const double size = std::abs(expected);
  if (op == Op::kPower)
    return 4 * DBL_EPSILON * size * (1 + std::abs(std::log(size + DBL_MIN))) + DBL_MIN;
  if (op == Op::kLgamma) return 8 * DBL_EPSILON * (size + 16);
  return 6 * DBL_EPSILON * (size + (op == Op::kLogAddExp ? 1 : 0)) + DBL_MIN;
}

size_t ArityOf(Op op) {
  return Library::Standard().functions()[static_cast<size_t>(op)].arguments().size();
}

TEST(Operations, MatchTheStandardLibraryOnEveryTarget) {
  ASSERT_EQ(kReferences.size(), static_cast<size_t>(Op::kDigamma))
      << "a public operation has no reference";
  std::array<Values, 3> arguments = Arguments();
  OnEveryTarget([&] {
    for (const auto& [op, reference] : kReferences) {
      const Values results = RunAlone(op, ArityOf(op), arguments);
      int failures = 0;
      for (size_t i = 0; i < results.size() && failures < 3; ++i) {
        const auto [a, b, c] = std::array{arguments[0][i], arguments[1][i], arguments[2][i]};
        const auto expected = static_cast<double>(reference(a, b, c));
        for (const double result : {results[i], OperationOf(op).value(a, b, c)}) {
          const bool right =
              std::isfinite(expected)
                  ? std::abs(result - expected) <= Allowance(op, expected)
                  : result == expected || (std::isnan(result) && std::isnan(expected));
          failures += right ? 0 : 1;
          EXPECT_TRUE(right) << OperationOf(op).signature << " at " << a << ", " << b << ": "
                             << result << " for " << expected << ", off by " << result - expected;
        }
      }
    }
  });
}

TEST(Operations, DigammaHasItsKnownValues) {
  std::array<Values, 3> arguments = {Values(kTileRows, 1)};
  std::ranges::copy(Values{1, 0.5, 10, 1e-3, -0.5}, arguments[0].begin());
  const Values expected = {-0.5772156649015329, -1.9635100260214235, 2.251752589066721,
                           -1000.5755719318103, 0.03648997397857652};
  OnEveryTarget([&] {
    const Values results = RunAlone(Op::kDigamma, 1, arguments);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_NEAR(results[i], expected[i], 1e-14 * (1 + std::abs(expected[i])));
  });
}

TEST(Operations, RemaindersAndRoundingFollowNumPy) {
  // 1 / 0.1 rounds up to 10, though ten such doubles exceed 1.
  Workbench bench({Column{.name = "x", .numbers = {1, -1, 2.5, -3.5, 2457000.25}}});
  OnEveryTarget([&] {
    EXPECT_THAT(
        bench.Evaluate("mod(x, a)", {0.1, 0, 0}),
        ::testing::ElementsAre(0.09999999999999995, 5.551115123125783e-17, 0.09999999999999987,
                               1.942890293094024e-16, 0.04999999986360909));
    EXPECT_THAT(bench.Evaluate("mod(x, a)", {-2, 0, 0}),
                ::testing::ElementsAre(-1, -1, -1.5, -1.5, -1.75));
    EXPECT_THAT(bench.Evaluate("round(x + a)"), ::testing::ElementsAre(1, -1, 2, -4, 2457000));
    EXPECT_THAT(bench.Evaluate("bit_and(4 * x, a)", {6, 0, 0}),
                ::testing::ElementsAre(4, 4, 2, 2, 0));
  });
}

// Each public function with its arguments filled in from `fillers`, and each operator.
std::vector<std::string> EveryCall(const std::array<std::string, 3>& fillers) {
  std::vector<std::string> calls = {"-" + fillers[0], "not " + fillers[0]};
  for (const char* token :
       {"+", "-", "*", "/", "^", "<", "<=", ">", ">=", "==", "!=", "and", "or"}) {
    calls.push_back(Cat(fillers[0], " ", token, " ", fillers[1]));
  }
  for (const Function& function : Library::Standard().functions()) {
    if (!function.op || function.name().starts_with('_') || function.op == Op::kBitAnd) continue;
    std::string call = function.name() + "(";
    for (size_t i = 0; i < function.arguments().size(); ++i) call += fillers[i] + ",";
    calls.push_back(call + ")");
  }
  return calls;
}

TEST(Operations, DerivativesMatchFiniteDifferences) {
  Workbench bench({Spread("x", 0.5, 1, 77)});
  OnEveryTarget([&] {
    for (const auto& fillers : {std::array<std::string, 3>{"(a * x)", "(b + x)", "(c / x)"},
                                {"a", "(b + x)", "c"},
                                {"x", "b", "c"},
                                {"a", "b", "c"}}) {
      for (const std::string& call : EveryCall(fillers))
        bench.ExpectRightGradient(call, {0.7, 1.3, -0.4});
    }
  });
}

TEST(Operations, ScalarFunctionsAgreeWithRowFunctions) {
  Workbench bench;
  const Values point = {0.7, 1.3, -0.4};
  for (const std::string& call : EveryCall({"a", "(b * a)", "c"})) {
    const NodeId root = Must(bench.Bind(call));
    Values gradient(3);
    const double value =
        Must(ScalarFunction::WithGradient(bench.graph, {{root}})).Evaluate(point, 1, gradient);
    EXPECT_DOUBLE_EQ(value, bench.Evaluate(call, point)[0]) << call;
    EXPECT_THAT(gradient, ::testing::Pointwise(::testing::DoubleEq(),
                                               bench.Gradient(bench.Stage(call), point)))
        << call;
  }
}

TEST(Operations, TheBranchNotTakenAddsNothingToTheGradient) {
  Workbench bench({Spread("x", -1.05, 1, 42)});
  OnEveryTarget([&] {
    for (const char* text :
         {"if(x > 0, log(a * x) * b, c)", "if(x > 0, sqrt(a * x), 0)^2 * if(x < 0, b, (c * x)^b)",
          "if(a < 0, log(-a) * x + sqrt(-b), a * x)",
          "if(x > 0, x^a, b) + exp(if(x < 0, -inf, c * log(x)))", "if(x > 0, distmod(x, a / 3), b)",
          "1 / (1 + exp(1500 * a * (x + 3)))"}) {
      bench.ExpectRightGradient(text, {0.7, 1.3, 0.4});
    }
  });
}

// A formula that is smooth and finite for positive x and y.
std::string RandomFormula(Random& random, int depth) {
  static const std::vector<std::string> leaves = {"a", "b", "c", "x", "y", "2", "0.5"};
  static const std::vector<std::string> forms = {
      "(# + #)",           "(# - #)",         "(# * #)",     "(# + #)",
      "(# * #)",           "(# / (1 + #^2))", "(-#)",        "(#^2)",
      "(# / a)",           "(# / y)",         "exp(sin(#))", "log(1 + #^2)",
      "if(x < 1, #, #)",   "logaddexp(#, #)", "tanh(#)",     "(# / sqrt(1 + #^2))^2",
      "log(sqrt(1 + #^2))"};
  if (depth == 0) return leaves[random.Below(leaves.size())];
  std::string text;
  for (const char c : forms[random.Below(forms.size())])
    text += c == '#' ? RandomFormula(random, depth - 1 - (depth > 1 ? random.Below(2) : 0))
                     : std::string(1, c);
  return text;
}

TEST(Staging, KeepsTheValueAndGradientOfRandomFormulas) {
  const Column x = Spread("x", 0.2, 1.7, 75);
  const Column y = Spread("y", 2, 0.6, 75);
  const Values point = {0.8, -0.6, 1.1};
  for (int seed = 0; seed < 400; ++seed) {
    Random random(seed, Purpose::kTest);
    const std::string text = RandomFormula(random, 5);
    Workbench bench({x, y});
    const Values values = bench.Evaluate(text, point);
    for (const size_t row : {0, 40, 74}) {
      // With every name a constant, folding evaluates the formula just as it is written.
      Workbench plain({Spread("unused", 0, 1, 2)});
      plain.scope.parameters = {{"a", {.value = point[0]}},
                                {"b", {.value = point[1]}},
                                {"c", {.value = point[2]}},
                                {"x", {.value = x.numbers[row]}},
                                {"y", {.value = y.numbers[row]}}};
      ASSERT_NEAR(values[row], plain.Constant(text), 1e-11 * (1 + std::abs(values[row]))) << text;
    }
    bench.ExpectRightGradient(text, point, 1e-5);
  }
}

TEST(Staging, KeepsTheDigitsOfADifferenceOfLargeNumbers) {
  Workbench bench({Column{.name = "t", .numbers = {2457000.25}}});
  EXPECT_DOUBLE_EQ(bench.Evaluate("((t - a) / b)^2", {2457000.125, 1e-3 / 3, 0})[0], 375.0 * 375);
}

TEST(Staging, ARootThatIsLeftOutStillRefusesNegatives) {
  Workbench bench({Column{.name = "x", .numbers = {-3, 3}}});
  EXPECT_THAT(bench.Evaluate("(x / sqrt(a + x))^2", {1, 0, 0}),
              ::testing::ElementsAre(::testing::IsNan(), 2.25));
}

TEST(Staging, StoresOneColumnForAllThatAddsUp) {
  Workbench bench({Spread("x", 1, 2, 20000), Spread("y", 1, 2, 20000)});
  EXPECT_LT(bench.Stage("exp(a * x) + sin(x) + a - 2 * log(y) + b + x * y").bytes(),
            2.1 * 20000 * sizeof(double));
}

TEST(Staging, ALargeTableIsNotBlownUp) {
  constexpr size_t kRows = 600'000;
  Workbench bench({Spread("x", 1, 2, kRows)});
  const RowFunction function = bench.Stage("a * sin(x) + b * cos(x) + c * x^2 + a * b * log(x)");
  EXPECT_LT(function.bytes(), 1.1 * kRows * sizeof(double));
  EXPECT_NEAR(bench.Evaluate(function, {1, 2, 3}).back(),
              std::sin(2) + 2 * std::cos(2) + 12 + 2 * std::log(2), 1e-13);
}

}  // namespace
}  // namespace steelyard::testing
