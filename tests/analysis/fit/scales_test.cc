// Parameters of any size, under `fit` and `optimize`.
#include <cmath>

#include "core/analysis/optimize/optimize.h"
#include "core/base/text.h"
#include "tests/analysis/fits.h"

namespace steelyard::testing {
namespace {

struct Known {
  std::string name;
  double mean;
  double sd;
};

// The posterior is normal.
void ExpectBothFind(const Model& model, const std::vector<Known>& answers) {
  const v1::FitSummary summary = Must(Fit(model, {})).summary;
  const v1::Optimum optimum = Must(Optimize(model, {}));
  EXPECT_TRUE(summary.ok()) << ProblemsOf(summary);
  EXPECT_TRUE(optimum.ok()) << ProblemsOf(optimum);
  for (const auto& [name, mean, sd] : answers) {
    EXPECT_NEAR(Named(summary, name).mean(), mean, 0.15 * sd) << name;
    EXPECT_NEAR(Named(summary, name).sd(), sd, 0.1 * sd) << name;
    EXPECT_NEAR(Named(optimum, name).value(), mean, 0.01 * sd) << name;
    EXPECT_NEAR(Named(optimum, name).sd(), sd, 0.003 * sd) << name;
  }
}

TEST(Scales, AnySizeUnderAnyPrior) {
  for (const double size : {1e-40, 5e-30, 1e-12, 3e14, 2e30, 1e45}) {
    const std::string wide = FormatNumber(1e3 * size);
    for (const std::string& prior : std::vector<std::string>{
             "'flat()'", "{ prior = 'flat()', min = 0 }", "{ prior = 'flat()', min = -1 }",
             "'uniform(0, 1e46)'", "'uniform(-1e46, 3e46)'", Cat("'uniform(0, ", wide, ")'"),
             Cat("'normal(0, ", wide, ")'"), "'normal(0, 1e47)'"}) {
      SCOPED_TRACE(Cat(size, " under ", prior));
      ExpectBothFind(
          *ModelOfFormula("a = " + prior, Cat("normal_lpdf(", size, ", a, ", size / 25, ")")),
          {{"a", size, size / 25}});
    }
  }
}

TEST(Scales, APriorAsNarrowAsTheLikelihood) {
  ExpectBothFind(*ModelOfFormula("a = 'normal(1.989e30, 2e27)'", "normal_lpdf(1.99e30, a, 2e27)"),
                 {{"a", 1.9895e30, 1.41421e27}});
}

TEST(Scales, SeveralSizesAtOnce) {
  ExpectBothFind(
      *ModelOfFormula("a = 'flat()'\nb = 'flat()'\nc = 'uniform(-1, 1)'\nd = 'flat()'",
                      "normal_lpdf(-5e-30, a, 2e-31) + normal_lpdf(3e40, b, 1e38) + "
                      "normal_lpdf(c, -a, 2e-31) + normal_lpdf(d, 1, 0.1)"),
      {{"a", -5e-30, 2e-31}, {"b", 3e40, 1e38}, {"c", 5e-30, 2.8284e-31}, {"d", 1, 0.1}});
}

TEST(Scales, AJulianDateInsideABoundedPrior) {
  // The errors are those of a straight line through 20 evenly spaced transits.
  std::string csv = "E,tt\n";
  for (int n = 0; n < 20; ++n) csv += Cat(100 * n, ",", FormatNumber(2459000.3 + 350.0 * n), "\n");
  for (const double error : {4e-5, 2e-6}) {
    const double period_sd = error / (100 * std::sqrt(665.0));
    const auto model = Built(LoadModelWithFiles(Cat(R"toml(
      tables.d = "d.csv"
      parameters = { t0 = "uniform(2459000, 2459001)", P = "uniform(3, 4)" }
      terms.t = { kind = "rows", accept = ["misfit"], data = "d", log_density = "normal_lpdf(tt, t0 + P * E, )toml",
                                                    error, ")\" }"),
                                                {{"d.csv", csv}}));
    ExpectBothFind(*model, {{"t0", 2459000.3, std::hypot(error / std::sqrt(20.0), 950 * period_sd)},
                            {"P", 3.5, period_sd}});
  }
}

}  // namespace
}  // namespace steelyard::testing
