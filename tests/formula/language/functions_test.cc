// The model's own functions, and the functions that take lists or text.
#include <cmath>

#include "tests/formula/workbench.h"

namespace steelyard::testing {
namespace {

using ::testing::ElementsAre;

absl::Status Define(Workbench& bench, const std::string& key, const std::string& body) {
  return bench.scope.Define(key, Must(Formula::Parse(body, "define." + key)));
}

TEST(Functions, SeeTheirArgumentsFirstAndThenEveryOtherName) {
  Workbench bench({Column{.name = "x", .numbers = {100}}});
  Must(Define(bench, "shifted(x, by = 2 * x)", "x + by + a"));
  Must(Define(bench, "twice(a)", "shifted(shifted(a, 0), by = 0)"));
  Must(Define(bench, "outer", "x"));
  Must(Define(bench, "both(x)", "x + outer"));
  const Values point = {0.5, 0, 0};
  EXPECT_EQ(bench.Evaluate("shifted(1) + x", point)[0], 103.5);
  // Neither a function nor a definition sees the arguments of its user.
  EXPECT_EQ(bench.Evaluate("twice(7)", point)[0], 8);
  EXPECT_EQ(bench.Evaluate("both(1)", point)[0], 101);
  EXPECT_NEAR(bench.Evaluate("integrate(both(x), x, 0, 2)", point)[0], 202, 1e-12);
  bench.ExpectRightGradient("shifted(b * x, c)^2", {0.5, 0.01, 1});
}

TEST(Functions, MayTakeAColumnOfText) {
  Workbench bench(
      {Column{.name = "band", .numbers = {kNaN, kNaN}, .codes = {0, 1}, .labels = {"g", "r"}}});
  bench.scope.families["zero"] = Family::Of({{"g", {.index = 0}}, {"r", {.index = 1}}});
  Must(Define(bench, "f(g)", "zero[g] + 10 * (g == 'r')"));
  EXPECT_THAT(bench.Evaluate("f(band)", {1, 2, 0}), ElementsAre(1, 12));
}

TEST(Functions, AnErrorPointsAtTheBodyAndTheCall) {
  Workbench bench;
  Must(Define(bench, "taper(mass)", "1 + mas"));
  Must(Define(bench, "even(n)", "odd(n - 1)"));
  Must(Define(bench, "odd(n)", "if(n == 0, 0, even(n - 1))"));
  ExpectBadInput(bench.Bind("2 * taper(a)"), "define.taper(mass): unknown name 'mas'",
                 "did you mean 'mass'?\n  1 + mas\n      ^",
                 "here: in this call of 'taper'\n  2 * taper(a)\n      ^");
  ExpectBadInput(bench.Bind("even(4)"), "'even' calls itself");
  ExpectBadInput(bench.Bind("taper(1, 2)"), "too many arguments for taper(mass)");
  ExpectBadInput(bench.Bind("taper"), "is a function: write taper(mass)");
  ExpectBadInput(bench.Bind("tapre(1)"), "did you mean 'taper'?");
}

TEST(Functions, CallsWithTheSameArgumentsAreBoundOnce) {
  Workbench bench;
  Must(Define(bench, "f0(y)", "y"));
  for (int i = 1; i <= 80; ++i)
    Must(Define(bench, Cat("f", i, "(y)"), Cat("(f", i - 1, "(y) + f", i - 1, "(y)) / 2")));
  EXPECT_EQ(bench.Evaluate("f80(a)", {3, 0, 0})[0], 3);
}

TEST(Functions, AKeyIsANameOrASignature) {
  Workbench bench;
  for (const char* key :
       {"2x", "flux err", "a-b", "f(", "f(x) + 1", "x[1]", "(x)", "and", "not", ""})
    ExpectBadInput(Define(bench, key, "1"), "is no valid name");
  ExpectBadInput(Define(bench, "f(2)", "1"), "expected the name of an argument");
  ExpectBadInput(Define(bench, "f(x, x)", "1"), "'x' comes twice");
  ExpectBadInput(Define(bench, "exp(x)", "1"), "already has a meaning");
  Must(Define(bench, "f(x)", "1"));
  ExpectBadInput(Define(bench, "f(x, y)", "1"), "already has a meaning");
  Must(Define(bench, "`flux err`", "2"));
  EXPECT_EQ(bench.Constant("`flux err`"), 2);
}

TEST(MultiNormal, MatchesScipy) {
  Workbench bench({Column{.name = "x", .numbers = {0.3}}});
  const std::string text =
      "multi_normal_lpdf([x, -1, b], [a, 0, 2], [[2], [c, 1], [-0.3, 0.2, 1 + x]])";
  EXPECT_NEAR(bench.Evaluate(text, {0.1, 1.5, 0.6})[0], -3.774151633197412, 1e-13);
  bench.ExpectRightGradient(text, {0.1, 1.5, 0.6});
  EXPECT_FALSE(std::isfinite(bench.Evaluate(text, {0.1, 1.5, 1.5})[0]));
  ExpectBadInput(bench.Bind("multi_normal_lpdf([a, b], [0, 0], [[1], [2, 1]])"),
                 "positive definite");
  ExpectBadInput(bench.Bind("multi_normal_lpdf([a, b], [0], [[1], [0, 1]])"),
                 "a list of 2 for the means");
  ExpectBadInput(bench.Bind("multi_normal_lpdf([a, b], [0, 0], [[1, 0], [0, 1]])"),
                 "row 1 of the lower triangle");
  ExpectBadInput(bench.Bind("multi_normal_lpdf([1, 2, 3, 4, 5, 6, 7, 8, 9], [0], [[1]])"),
                 "1 to 8");
}

TEST(Dates, BecomeModifiedJulianDates) {
  Workbench bench({{.name = "date",
                    .numbers = {kNaN, kNaN},
                    .codes = {0, 1},
                    .labels = {"2024-01-01", "2024-01-09T12:00"}},
                   {.name = "day", .numbers = {20240101, 20240109}}});
  EXPECT_THAT(bench.Evaluate("mjd(date) - a", {60000, 0, 0}), ElementsAre(310, 318.5));
  EXPECT_THAT(bench.Evaluate("mjd(day) - mjd('2024-01-02')"), ElementsAre(-1, 7));
  ExpectBadInput(bench.Bind("mjd(a)"), "expected a column of dates");
}

}  // namespace
}  // namespace steelyard::testing
