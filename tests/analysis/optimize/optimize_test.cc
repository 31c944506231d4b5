#include "core/analysis/optimize/optimize.h"

#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/text.h"
#include "tests/analysis/fits.h"

namespace steelyard::testing {
namespace {

using ::testing::HasSubstr;

v1::Optimum MaximumLikelihood(const Model& model) {
  v1::OptimizeOptions options;
  options.set_objective(v1::OptimizeOptions::ML);
  return Must(Optimize(model, options));
}

TEST(Optimize, MapOmitsTheJacobianAndMlThePrior) {
  // The posterior is gamma(7, 3), and the likelihood goes as gamma(5, 1).
  const auto model = ModelOfFormula("rate = 'gamma(3, 2)'", "poisson_lpdf(4, rate)");
  const v1::Optimum map = Must(Optimize(*model, {}));
  EXPECT_TRUE(map.ok() && map.converged());
  EXPECT_NEAR(map.parameters(0).value(), 2, 1e-9);
  EXPECT_NEAR(map.parameters(0).sd(), std::sqrt(6.0) / 3, 1e-6);
  EXPECT_NEAR(map.log_prior(), std::log(16) - 4, 1e-8);
  const v1::Optimum ml = MaximumLikelihood(*model);
  EXPECT_NEAR(ml.parameters(0).value(), 4, 1e-9);
  EXPECT_NEAR(ml.parameters(0).sd(), 2, 1e-6);
  EXPECT_NEAR(ml.log_likelihood(), 4 * std::log(4) - 4 - std::log(24), 1e-12);
}

TEST(Optimize, GivesTheCovarianceInTheUsersParameters) {
  const v1::Optimum best =
      MaximumLikelihood(*ModelOfFormula("a = 'uniform(0, 10)'\nb = { prior = 'flat()', max = 9 }",
                                        "normal_lpdf(a, 3, 0.5) + normal_lpdf(b, 2 * a, 0.1)"));
  EXPECT_THAT(best.covariance(),
              ::testing::Pointwise(::testing::DoubleNear(1e-6), {0.25, 0.5, 0.5, 1.01}));
}

TEST(Optimize, ReportsAnOptimumOnABound) {
  for (const double bound : {0.0, 1.0}) {
    const v1::Optimum best = MaximumLikelihood(*ModelOfFormula(
        "a = 'uniform(0, 1)'\nb = 'flat()'",
        Cat("normal_lpdf(a, ", 4 * bound - 1.5, ", 0.5) + normal_lpdf(b, a, 0.1)")));
    EXPECT_TRUE(best.converged() && best.parameters(0).at_bound());
    EXPECT_TRUE(best.ok()) << ProblemsOf(best);
    EXPECT_THAT(CautionsOf(best), HasSubstr(Cat("on the bound a = ", bound)));
    EXPECT_EQ(best.parameters(0).value(), bound);
    EXPECT_TRUE(std::isnan(best.parameters(0).sd()));
    EXPECT_NEAR(best.parameters(1).value(), bound, 1e-8);
    EXPECT_NEAR(best.parameters(1).sd(), 0.1, 1e-6);
  }
}

TEST(Optimize, TellsAnOptimumNearABoundFromOneOnIt) {
  const v1::Optimum best =
      MaximumLikelihood(*ModelOfFormula("a = 'uniform(0, 1)'", "normal_lpdf(a, 1e-6, 1e-5)"));
  EXPECT_TRUE(best.ok()) << ProblemsOf(best);
  EXPECT_NEAR(best.parameters(0).value(), 1e-6, 1e-12);
}

TEST(Optimize, SaysWhenThereIsNoPeak) {
  const std::string flat = "a = 'flat()'\nb = 'flat()'";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {flat, "normal_lpdf(a + b, 1, 1)"},
      {flat, "normal_lpdf(a * b, 1, 0.1)"},
      {flat, "a - b^2"},
      {flat, "-exp(a) - b^2"},
      {"a = 'uniform(0, 1)'\nb = 'flat()'", "-b^2 + 0 * a"},
      {"a = 'half_normal(1)'", "normal_lpdf(0, 0, a)"}};
  for (const auto& [parameters, formula] : cases) {
    const v1::Optimum best = MaximumLikelihood(*ModelOfFormula(parameters, formula));
    EXPECT_FALSE(best.converged() || best.ok()) << formula;
    EXPECT_THAT(ProblemsOf(best), HasSubstr("did not converge")) << formula;
    EXPECT_TRUE(std::isnan(best.parameters(0).sd())) << formula;
  }
}

TEST(Optimize, RestartsToLeaveALowerPeak) {
  const auto model = ModelOfFormula("x = { prior = 'uniform(-10, 10)', start = -5 }",
                                    "logaddexp(-(x + 5)^2, 1 - (x - 5)^2)");
  v1::OptimizeOptions once;
  once.set_starts(1);
  EXPECT_NEAR(Must(Optimize(*model, once)).parameters(0).value(), -5, 1e-6);
  EXPECT_NEAR(Must(Optimize(*model, {})).parameters(0).value(), 5, 1e-6);
  once.set_starts(0);
  ExpectBadInput(Optimize(*model, once), "starts");
}

TEST(Optimize, FindsTheFeaturesMaximumLikelihood) {
  SKIP_WITHOUT_SHARED_DATA();
  const v1::Optimum best =
      MaximumLikelihood(*Built(LoadModelFile(SharedPath("models/feature.toml"))));
  EXPECT_TRUE(best.ok()) << ProblemsOf(best);
  EXPECT_NEAR(best.log_likelihood(), 45.51821554, 1e-7);
  const std::vector<double> known = {0.046752, -1.051931, 0.088661, 0.649758,
                                     0.174504, 2.154498,  0.028123};
  for (size_t i = 0; i < known.size(); ++i) EXPECT_NEAR(best.parameters(i).value(), known[i], 5e-6);
}

// The fewest digits of any parameter that agree with the certified solution.
double NistDigits(const std::string& name, const nlohmann::json& problem,
                  const std::string& start) {
  const std::vector<std::string> sides =
      absl::StrSplit(absl::StrReplaceAll(problem["model"].get<std::string>(),
                                         {{"[", "("}, {"]", ")"}, {"arctan", "atan"}}),
                     '=');
  std::string toml = Cat("[tables]\nobserved = '", name, ".csv'\n[parameters]\n");
  for (size_t i = 0; i < problem[start].size(); ++i) {
    toml +=
        Cat("b", i + 1, " = { prior = 'flat()', start = ", FormatNumber(problem[start][i]), " }\n");
  }
  toml += Cat("[terms.fit]\nkind = 'rows'\ndata = 'observed'\nlog_density = 'normal_lpdf(",
              sides[0], ", ", sides[1], ", 1)'");
  const v1::Optimum best = MaximumLikelihood(*Built(LoadModelText(toml, SharedPath("data/nist"))));
  double worst = best.converged() ? 1e-11 : 1;
  for (int i = 0; i < best.parameters_size(); ++i) {
    const double certified = problem["certified"][i];
    worst = std::max(worst, std::abs(best.parameters(i).value() / certified - 1));
  }
  std::cout << name << " from " << start << ": " << -std::log10(worst) << " digits\n";
  return -std::log10(worst);
}

TEST(Optimize, ReachesNistsCertifiedSolutions) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto problems = nlohmann::json::parse(ReadFile(SharedPath("data/nist/certified.json")));
  ASSERT_EQ(problems.size(), 13);
  int from_afar = 0;
  for (const auto& problem : problems.items()) {
    EXPECT_GE(NistDigits(problem.key(), problem.value(), "start2"), 5) << problem.key();
    from_afar += NistDigits(problem.key(), problem.value(), "start1") >= 5 ? 1 : 0;
  }
  EXPECT_GE(from_afar, 10);
}

}  // namespace
}  // namespace steelyard::testing
