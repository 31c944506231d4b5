#include <cmath>

#include "core/formula/language/distributions.h"
#include "tests/model/models.h"

namespace steelyard::testing {
namespace {

struct CutPrior {
  CutPrior(const std::string& prior, const std::string& bounds)
      : model(Must(TryModel(Cat("[parameters]\nx = { prior = '", prior, "', ", bounds, " }")))) {}

  double Quantile(double u) const {
    Values point(1);
    model->parameters().FromUnitCube(Values{u}, point);
    return point[0];
  }
  double LogDensity(double x) const { return model->parameters().LogPrior(Values{x}, {}); }

  std::shared_ptr<const Model> model;
};

TEST(Truncation, MatchesClosedFormsFarOutInATail) {
  EXPECT_NEAR(CutPrior("normal(0, 1)", "min = 10, max = 39").Quantile(0.5), 10.068412, 1e-6);
  EXPECT_NEAR(CutPrior("normal(0, 1)", "min = -39, max = -10").Quantile(0.5), -10.068412, 1e-6);
  for (const double min : {50, 5000}) {
    const CutPrior shifted("gamma(1, 1)", Cat("min = ", min));
    EXPECT_NEAR(shifted.LogDensity(min + 3), -3, 1e-11);
    for (const double u : {0.0, 1e-6, 0.3, 1 - 1e-12})
      EXPECT_NEAR(shifted.Quantile(u), min - std::log1p(-u), 1e-11);
  }
  EXPECT_NEAR(CutPrior("cauchy(0, 1)", "min = -inf").Quantile(1e-30) * M_PI * 1e-30, -1, 1e-12);
  EXPECT_NEAR(CutPrior("inverse_gamma(1, 1)", "min = 0").Quantile(1e-30), 1 / std::log(1e30),
              1e-14);
}

// The quantile's slope is the inverse of the density, only if both it and the weight are right.
TEST(Truncation, QuantilesAgreeWithTheDensityForEveryDistribution) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"normal(0, 1)", {"min = 60", "max = -60", "min = 1, max = 1.000001"}},
      {"normal(0, 1e14)", {"min = -1, max = 2"}},
      {"half_normal(1)", {"min = 60, max = 60.01", "max = 1e-200"}},
      {"split_normal(0, 1, 2)", {"min = 120", "max = -60"}},
      {"skew_normal(0, 1, 5)", {"min = 60", "max = -12", "max = -1"}},
      {"log_normal(0, 1)", {"min = 1e30", "max = 1e-30"}},
      {"student_t(30, 0, 1)", {"min = 1e30", "max = -1e30"}},
      {"student_t(1e17, 0, 1)", {"min = 60", "min = 0"}},
      {"cauchy(0, 1)", {"min = 1e200", "min = -3e30, max = -1e30"}},
      {"half_cauchy(1)", {"min = 1e30", "max = 1e-30"}},
      {"uniform(0, 1e30)", {"min = 1, max = 2"}},
      {"log_uniform(1e-30, 1e30)", {"min = 1, max = 1.0001"}},
      {"power_law(-90, 1, inf)", {"min = 1e9"}},
      {"power_law(90, 0, 1)", {"max = 1e-9"}},
      {"exponential(1)", {"min = 2000", "max = 1e-30"}},
      {"gamma(500, 1)", {"min = 4000", "max = 10"}},
      {"gamma(1e10, 1e10)", {"min = 1.001", "min = 1"}},
      {"gamma(1e-3, 1e-3)", {"min = 0.1, max = 10"}},
      {"inverse_gamma(3, 1)", {"min = 1e200", "max = 1e-3"}},
      {"beta(300, 600)", {"min = 0.99", "max = 1e-5"}},
      {"beta(1e10, 2e10)", {"min = 0.3334", "min = 0"}},
      {"beta(1e-6, 1e-6)", {"min = 0.1, max = 0.9"}}};
  for (const Distribution& distribution : Distributions()) {
    if (distribution.discrete || distribution.quantile.empty()) continue;
    EXPECT_TRUE(std::ranges::any_of(cases, [&](const auto& one) {
      return one.first.starts_with(Cat(distribution.name, "("));
    })) << distribution.name;
  }
  for (const auto& [prior, cuts] : cases) {
    for (const std::string& cut : cuts) {
      SCOPED_TRACE(Cat(prior, " with ", cut));
      const CutPrior truncated(prior, cut);
      // Simpson's rule between two quantiles.
      constexpr int kSteps = 400;
      const double low = truncated.Quantile(0.2);
      const double step = (truncated.Quantile(0.7) - low) / kSteps;
      double mass = 0;
      for (int i = 0; i <= kSteps; ++i) {
        mass += std::exp(truncated.LogDensity(low + i * step)) * step / 3 *
                (i % kSteps == 0 ? 1 : 2 + 2 * (i % 2));
      }
      EXPECT_NEAR(mass, 0.5, 2e-8);
    }
  }
}

TEST(Truncation, FollowsArgumentsThatAreParameters) {
  const auto model =
      Must(TryModel("[parameters]\nshape = 'uniform(1, 3)'\nrate = 'uniform(1, 3)'\n"
                    "x = { prior = 'gamma(shape, rate)', min = 900, max = 901 }"));
  ExpectGradientOf(
      [&](const Values& at, std::span<double> gradient) {
        return model->parameters().LogPrior(at, gradient);
      },
      {1.7, 2.2, 900.4});
  Values point(3);
  model->parameters().FromUnitCube(Values{0, 0.5, 0.5}, point);
  EXPECT_NEAR(point[2], 900 - std::log((1 + std::exp(-2)) / 2) / 2, 1e-11);
}

}  // namespace
}  // namespace steelyard::testing
