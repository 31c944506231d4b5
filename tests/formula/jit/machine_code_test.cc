// Loops of machine code, against the interpreter that the plain instruction set uses.
#include <cmath>
#include <fstream>

#include "core/base/random.h"
#include "core/formula/jit/machine_code.h"
#include "core/formula/jit/tracer.h"
#include "core/formula/transform/exponential.h"
#include "tests/formula/workbench.h"

namespace steelyard::testing {
namespace {

using ::testing::Pointwise;

MATCHER_P(IsRelativelyNear, tolerance, "") {
  const auto [value, expected] = arg;
  return value == expected || (std::isnan(value) && std::isnan(expected)) ||
         std::abs(value - expected) <= tolerance * (1 + std::abs(expected));
}

const Values kPoint = {0.8, -0.6, 1.1};

// Rows for two tiles, the last of which has whole turns of a loop and a remainder.
Workbench TwoColumns() { return Workbench({Spread("x", 0.2, 1.7, 659), Spread("y", 2, 0.6, 659)}); }

void ExpectTargetsAgree(const std::string& text) {
  SCOPED_TRACE(text.substr(0, 200));
  std::vector<Values> values;
  std::vector<Values> gradients;
  OnEveryTarget([&] {
    Workbench bench = TwoColumns();
    const RowFunction function = bench.Stage(text);
    values.push_back(bench.Evaluate(function, kPoint));
    gradients.push_back(bench.Gradient(function, kPoint));
  });
  for (size_t i = 0; i + 1 < values.size(); ++i) {
    EXPECT_THAT(values[i], Pointwise(IsRelativelyNear(1e-12), values.back()));
    EXPECT_THAT(gradients[i], Pointwise(IsRelativelyNear(1e-10), gradients.back()));
  }
}

TEST(MachineCode, IsWrittenWhereverItCanBe) {
  OnEveryTarget([] {
    EXPECT_EQ(TwoColumns().Stage("exp(a * x)").code_bytes() > 0,
              TracedWidth() > 0 && MachineCode::IsPossible());
  });
}

TEST(MachineCode, IsNeverWritableAndExecutableAtOnce) {
  const RowFunction function = TwoColumns().Stage("exp(a * x)");
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);)
    EXPECT_THAT(line, ::testing::Not(::testing::HasSubstr(" rwx")));
}

// Each part is used twice, far apart, so all are alive at once.
TEST(MachineCode, KeepsMoreValuesThanThereAreRegisters) {
  for (const int parts : {3, 9, 40, 700}) {
    std::string sum = "0";
    std::string product = "0";
    for (int i = 1; i <= parts; ++i) {
      const std::string part = Cat("abs(", i % 3 == 0 ? "a" : "b", " * x + y / ", i, ")");
      sum += " + " + part;
      product += Cat(" + min(c, ", part, ")");
    }
    ExpectTargetsAgree(Cat("log(", sum, ") * (", product, ")"));
  }
}

TEST(MachineCode, TakesTurnsWithTheInterpreter) {
  ExpectTargetsAgree("exp(a * x) * sin(b * y + exp(a * x)) + lgamma(c * x) * (a * x)^y");
  ExpectTargetsAgree("if(x < c and not y < a or x == b, erf(a * y), max(b * x, floor(c * y)))");
}

TEST(MachineCode, LooksUpTablesOfEverySize) {
  for (const int knots : {2, 3, 4, 5, 7, 8, 9, 10, 17, 18, 19, 80}) {
    std::string at = "0.3";
    std::string values = "a";
    for (int i = 1; i < knots; ++i) {
      at += Cat(", ", 0.3 + 1.2 * i / knots);
      values += Cat(", ", i % 2 == 0 ? "b" : "c", " * ", i);
    }
    for (const char* x : {"x", "a * y"})
      ExpectTargetsAgree(Cat("interp(", x, ", [", at, "], [", values, "])"));
  }
}

// Short enough for powers, too long for them, and undefined for some rows.
TEST(MachineCode, SumsEveryKindOfSeries) {
  for (const char* text : {"distmod(x, a / 3) - distmod(y, a, b, c / 9)",
                           "distmod(exp(4 * x), a / 3) * b", "if(x < 0.3, distmod(x, b / 2), c)"})
    ExpectTargetsAgree(text);
}

TEST(Exponential, IsThatOfTheLogarithm) {
  for (const char* text :
       {"a", "x", "normal_lpdf(x, a, c) - y", "log(a * x) + log(c + y) - log(a + x) + b * y",
        "log(a * x) + log(c * y) + log(a + y) + log(c + x) + 2 * log(a * y + x)",
        "logaddexp(a * x, b) + logaddexp(c * y, logaddexp(a, b * x)) + log(logistic(a * y)) - x",
        "logaddexp(logaddexp(a * x, log(c * y)), logaddexp(b * y, -inf)) + c * x + a * y",
        "logaddexp(normal_lpdf(x, b, sqrt(y^2 + a^2)), c * y) + log(logistic(x - a))",
        "if(x < a, -inf, b * y)", "log(max(x - a, 0)) + b"}) {
    SCOPED_TRACE(text);
    OnEveryTarget([&] {
      Workbench bench = TwoColumns();
      const RowFunction plain = Must(bench.Stage(text).Exponentiated());
      Values expected = bench.Evaluate(text, kPoint);
      for (double& value : expected) value = std::exp(value);
      EXPECT_THAT(bench.Evaluate(plain, kPoint), Pointwise(IsRelativelyNear(1e-13), expected));
      EXPECT_THAT(bench.Gradient(plain, kPoint),
                  Pointwise(IsRelativelyNear(1e-11),
                            bench.Gradient(bench.Stage(Cat("exp(", text, ")")), kPoint)));
    });
  }
}

TEST(Exponential, IsRightOrUnseenOrNotFinite) {
  Random random(1, Purpose::kTest);
  std::vector<Column> columns = {{.name = "x"}, {.name = "y"}, {.name = "z"}};
  for (int row = 0; row < 20'000; ++row) {
    const double width = row % 2 == 0 ? 10 : 200;
    for (size_t i = 0; i < 2; ++i)
      columns[i].numbers.push_back((random.Below(97) == 0 ? -1 : 1) *
                                   std::exp(width * random.Normal()));
    columns[2].numbers.push_back(2 * width * random.Normal());
  }
  for (const char* text :
       {"a * z", "log(a * x) + a * z", "log(a * x) + log(a * y) + a * z",
        "log(a * x) - log(a * y) + logaddexp(a * z, -a * z - 900)",
        "log(a * x) + logaddexp(a * z - 0.5 * log(a * y), log(a * y) - a * z)"}) {
    OnEveryTarget([&] {
      Workbench bench(columns);
      const Values logs = bench.Evaluate(text, {1, 0, 0});
      const Values plain = bench.Evaluate(Must(bench.Stage(text).Exponentiated()), {1, 0, 0});
      int finite = 0;
      for (size_t i = 0; i < logs.size(); ++i) {
        if (!std::isfinite(plain[i])) continue;
        ++finite;
        const double expected = std::exp(logs[i]);
        ASSERT_NEAR(plain[i], expected, 1e-12 * expected + kUnseenWeight) << text << " row " << i;
      }
      EXPECT_GT(finite, 8000) << text;
    });
  }
}

}  // namespace
}  // namespace steelyard::testing
