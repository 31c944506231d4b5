// Rows that do not take a costly branch skip it.
#include <atomic>
#include <cmath>

#include "tests/formula/workbench.h"

namespace steelyard::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

std::atomic<size_t> rows_of_costly = 0;

// x y, as a routine that counts its rows.
const Library& LibraryWithCostly() {
  static const RowByRow costly([](std::span<const double> arguments, const Routine::Outputs&) {
    ++rows_of_costly;
    return RowByRow::Values{arguments[0] * arguments[1], arguments[1], arguments[0]};
  });
  static const Library library = [] {
    Library made = Library::Standard();
    made.Define("costly(x, y)", &costly);
    made.Define("cheap(x, y)", "x * y");
    return made;
  }();
  return library;
}

// Three tiles, the last of which ends within a run of rows. `rare` is 1 for 3 rows in every 300.
Workbench LightCurve() {
  constexpr size_t kRows = 1203;
  Column rare{.name = "rare"};
  for (size_t row = 0; row < kRows; ++row) rare.numbers.push_back(row % 300 < 3);
  Workbench bench({Spread("x", 0, 1, kRows), rare});
  bench.scope.library = &LibraryWithCostly();
  return bench;
}

TEST(Branches, AreSkippedInMostRowsThatDoNotTakeThem) {
  OnEveryTarget([] {
    for (const auto& [text, most_rows] : {std::pair("if(rare, costly(a, x), b)", 48),
                                          {"if(x > c, b * x, costly(a, x))", 128},
                                          {"if(x > 0.5, if(rare == 0, 0, costly(a, x)), x)", 32},
                                          {"if(c > 1, costly(a, x), x)", 0}}) {
      Workbench bench = LightCurve();
      const RowFunction function = bench.Stage(text);
      rows_of_costly = 0;
      bench.Evaluate(function, {2, 3, 0.1});
      EXPECT_LE(rows_of_costly.exchange(0), most_rows) << text;
      bench.Gradient(function, {2, 3, 0.1});
      EXPECT_LE(rows_of_costly, most_rows) << text;
    }
  });
}

// Each # stands for a product: as a routine it makes its branch costly, and as a formula it does
// not.
TEST(Branches, GiveTheValuesAndGradientsOfTheWholeFormula) {
  for (const std::string text :
       {"if(rare, #(a, x) * b + c, b * x)^2", "exp(if(x < c, #(a * x, log(c - x)), 0)) * x",
        "if(x > c, if(rare, #(a, b * x), #(b, x + a)), sin(a * x)) * (a * x)",
        "if(rare, #(a * x, b), 1) * if(rare, #(a * x, c) + #(a * x, b), a * x)",
        "if(x > c, #(a, x), 0) + if(x < 2 * c, #(b, x), 0) + if(a > c, 0, #(c, x))",
        "if(rare, #(interp(x, [0, 0.3, 0.6, 1], [a, b, c, a]), x), 0)",
        "if(if(rare, #(a, x), 0) > c, #(b, x), c)"}) {
    SCOPED_TRACE(text);
    const auto with = [&](const std::string& name) {
      std::string filled;
      for (const char c : text) filled += c == '#' ? name : std::string(1, c);
      return filled;
    };
    OnEveryTarget([&] {
      Workbench bench = LightCurve();
      const RowFunction skipping = bench.Stage(with("costly"));
      const RowFunction whole = bench.Stage(with("cheap"));
      for (const double c : {-1.0, 0.05, 0.45, 0.99, 2.0}) {
        const Values point = {0.7, 1.3, c};
        EXPECT_THAT(bench.Evaluate(skipping, point),
                    Pointwise(DoubleNear(1e-12), bench.Evaluate(whole, point)));
        EXPECT_THAT(bench.Gradient(skipping, point),
                    Pointwise(DoubleNear(1e-9), bench.Gradient(whole, point)));
      }
    });
  }
}

TEST(Branches, MayBeMadeOfOrdinaryOperations) {
  OnEveryTarget([] {
    LightCurve().ExpectRightGradient(
        "if(rare, erf(a * x) * atan(b * x) + lgamma(c + x) * exp(a * x), a * b * x)^2",
        {0.7, 1.3, 0.4});
  });
}

}  // namespace
}  // namespace steelyard::testing
