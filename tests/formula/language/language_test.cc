#include <cmath>

#include "tests/formula/workbench.h"

namespace steelyard::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

Column Surveys() {
  return {.name = "survey",
          .numbers = {kNaN, kNaN, 7, kNaN},
          .codes = {0, 1, 2, 0},
          .labels = {"PS1", "SDSS", "7.0"}};
}

TEST(Language, OperatorsBindAsInMathematics) {
  Workbench bench;
  for (const auto& [text, value] :
       std::vector<std::pair<std::string, double>>{{"-2^2", -4},
                                                   {"2^3^2", 512},
                                                   {"2**-1", 0.5},
                                                   {"2^-1^2", 0.5},
                                                   {"2^-1 * 4", 2},
                                                   {"1 - 2 - 3", -4},
                                                   {"8 / 4 / 2", 1},
                                                   {"1 + 2 * 3", 7},
                                                   {"- -3", 3},
                                                   {"+.5e1", 5},
                                                   {"not 1 > 2 and 3 >= 3", 1},
                                                   {"1 or 1 and 0", 1},
                                                   {"1 + 1 == 2", 1},
                                                   {"(1 < 2) < 2", 1},
                                                   {"if(0, 1,\n 2)", 2},
                                                   {"cos(pi)", -1},
                                                   {"atan2(b = 1, a = 0)", 0}}) {
    EXPECT_EQ(bench.Constant(text), value) << text;
  }
}

TEST(Language, AnErrorHasAPlaceACaretAndTheNearestName) {
  Workbench bench({Column{.name = "redshift", .numbers = {1}}});
  ExpectBadInput(bench.Bind("a +\n2 * redshfit"), "here: unknown name 'redshfit'",
                 "did you mean 'redshift'?\n  2 * redshfit\n      ^");
  ExpectBadInput(bench.Bind("normal_lpfd(a, 0, 1)"), "did you mean 'normal_lpdf'?");
  ExpectBadInput(bench.Bind("normal(0, 1)"), "did you mean 'normal_lpdf'?");
  ExpectBadInput(bench.Bind("distmod(redshift, a, w = 1)"), "no argument 'w'");
  ExpectBadInput(bench.Bind("distmod(redshift)"), "is missing 'om'");
  ExpectBadInput(bench.Bind("distmod(redshift, a, om = 1)"), "given twice");
  ExpectBadInput(bench.Bind("exp(1, 2)"), "too many arguments for exp(x)");
  ExpectBadInput(bench.Bind("_digamma(1)"), "unknown function");
  ExpectBadInput(bench.Bind("(a + 1"), "expected ')', but the formula ends");
  ExpectBadInput(bench.Bind("2 a"), "expected an operator");
  ExpectBadInput(bench.Bind("0 < a < 1"), "do not chain");
  ExpectBadInput(bench.Bind("a\u00A0+ b"), "a typographic character", "\n   ^");
  ExpectBadInput(bench.Bind("a\u2212b"), "a typographic character");
  ExpectBadInput(bench.Bind("\u03A9\u2080"), "unknown name '\u03A9\u2080'");
  ExpectBadInput(bench.Bind("a = 1"), "write ==");
  ExpectBadInput(bench.Bind("(a & 4) == 0"), "write bit_and(a, b)");
  ExpectBadInput(bench.Bind("a > 0 && b > 0"), "write 'and'");
  ExpectBadInput(bench.Bind("sin(a % 2)"), "write mod(a, b)");
  ExpectBadInput(bench.Bind("median(a)"), "unknown function 'median'\n");
  ExpectBadInput(bench.Bind("1e999"), "not a number");
  ExpectBadInput(bench.Bind("'PS1"), "never closed");
}

TEST(Language, ANameMayHaveOnlyOneMeaning) {
  Workbench bench({Column{.name = "c", .numbers = {1}}});
  ExpectBadInput(bench.Bind("2 * c"), "'c' is both a parameter and a column of table 't'");
}

TEST(Language, ColumnsMayDifferInCaseWhereThatIsClear) {
  Workbench bench({{.name = "ZCMB", .numbers = {2}},
                   {.name = "mB", .numbers = {3}},
                   {.name = "MB", .numbers = {4}},
                   {.name = "flux err", .numbers = {5}}});
  EXPECT_EQ(bench.Evaluate("zcmb * mB * `flux err`")[0], 30);
  ExpectBadInput(bench.Bind("mb"), "unknown name");
}

TEST(Language, DefinitionsAreSharedAndMayNotLoop) {
  Workbench bench;
  bench.scope.definitions["d0"] = Must(Formula::Parse("a + x", "d0"));
  for (int i = 1; i <= 100; ++i)
    bench.scope.definitions[Cat("d", i)] =
        Must(Formula::Parse(Cat("(d", i - 1, " + d", i - 1, ") / 2"), "d"));
  EXPECT_EQ(bench.Evaluate("d100", {3, 0, 0})[0], 3);
  bench.scope.definitions["d0"] = Must(Formula::Parse("d7", "define.d0"));
  ExpectBadInput(bench.Bind("d100"), "define.d0: 'd7' is defined in terms of itself");
}

TEST(Language, HugeFormulasAreRefused) {
  Workbench bench;
  ExpectBadInput(bench.Bind(std::string(100'000, '(')), "nested more than");
  ExpectBadInput(bench.Bind(std::string(100'000, '-') + "1"), "nested more than");
  std::string sum = "x";
  for (int i = 0; i < 1000; ++i) sum += " + a * x";
  EXPECT_TRUE(bench.Bind(sum).ok());
  ExpectBadInput(bench.Bind(sum + " + " + sum), "a chain of operations");
}

TEST(Language, TheLimitsAreExact) {
  Workbench bench;
  const auto repeated = [](const std::string& text, int times) {
    std::string all;
    for (int i = 0; i < times; ++i) all += text;
    return all;
  };
  for (const std::string opening : {"abs(", "(", "1 + 2 * (", "max(1, b = "}) {
    const auto nested = [&](int depth) {
      return bench.Bind(repeated(opening, depth) + "a" + repeated(")", depth));
    };
    EXPECT_TRUE(nested(200).ok()) << opening;
    ExpectBadInput(nested(201), "nested more than 200 deep");
  }
  EXPECT_TRUE(bench.Bind("a" + repeated(" + x", 1499)).ok());
  ExpectBadInput(bench.Bind("a" + repeated(" + x", 1500)), "more than 1500");
  ExpectBadInput(bench.Bind("a" + repeated("^a", 100'000)), "nested more than");
}

TEST(Language, TextIsComparedWithQuotedStrings) {
  Workbench bench({Surveys(), {.name = "id", .numbers = {1, 2, 3, 4}}});
  EXPECT_THAT(bench.Evaluate("survey == 'PS1'"), ElementsAre(1, 0, 0, 1));
  EXPECT_THAT(bench.Evaluate("\"SDSS\" != survey"), ElementsAre(1, 0, 1, 1));
  EXPECT_THAT(bench.Evaluate("survey == 'DES' or survey == 7 or id == '2'"),
              ElementsAre(0, 1, 1, 0));
  ExpectBadInput(bench.Bind("survey < 'PS1'"), "by == or !=");
}

TEST(Language, AFamilyIsIndexedByTextOrNumbers) {
  Workbench bench({Surveys(), {.name = "id", .numbers = {7, 8, 7, 7}}});
  bench.scope.families["offset"] =
      Family::Of({{"PS1", {.index = 0}}, {"SDSS", {.value = 9}}, {"7", {.index = 2}}});
  EXPECT_THAT(bench.Evaluate("offset[survey]", {1, 2, 3}), ElementsAre(1, 9, 3, 1));
  EXPECT_THAT(bench.Evaluate("offset[id]", {1, 2, 3}), ElementsAre(3, ::testing::IsNan(), 3, 3));
  EXPECT_EQ(bench.Evaluate("offset[PS1] + offset['SDSS'] + offset[7]", {1, 2, 3})[0], 13);
  bench.ExpectRightGradient("sin(offset[survey] * id)", {1, 2, 3});
  ExpectBadInput(bench.Bind("offset"), "write offset[column]");
}

TEST(Language, InterpolationIsLinearAndLevelOutside) {
  Workbench bench({Column{.name = "x", .numbers = {-1, 0, 0.25, 1, 2.5, 3, 9}}});
  std::string knots;
  std::string values;
  for (int i = 0; i < 90; ++i) {
    knots += Cat(i / 9.0 - 0.71, ",");
    values += Cat("sin(a * ", i, "),");
  }
  OnEveryTarget([&] {
    EXPECT_THAT(bench.Evaluate("interp(x, [0, 1, 3], [a, b, 2 * c])", {4, 8, 1}),
                Pointwise(DoubleNear(1e-14), Values{4, 4, 5, 8, 3.5, 2, 2}));
    bench.ExpectRightGradient(
        "interp(x + c, [0, 1, 3], [a, b, 2 * c])^2 + interp(c, [0, 1], [a, b])", {4, 8, 0.1});
    bench.ExpectRightGradient(Cat("interp(x + b, [", knots, "], [", values, "])"), {0.3, 0.01, 0});
  });
  ExpectBadInput(bench.Bind("interp(x, [1, 0], [a, b])"), "increasing");
  ExpectBadInput(bench.Bind("interp(x, [0, 1], [a, b, c])"), "3 values for 2 knots");
}

TEST(Language, ColumnsRoundAsTheStandardLibraryDoes) {
  Workbench bench({Column{.name = "x", .numbers = {1000, 3}}});
  EXPECT_EQ(bench.Evaluate("log10(x)")[0], 3);
  EXPECT_EQ(bench.Evaluate("10^x")[1], 1000);
}

}  // namespace
}  // namespace steelyard::testing
