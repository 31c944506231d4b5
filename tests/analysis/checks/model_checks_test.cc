// Each check must pass a right model and catch the faults that it is for.

#include <gmock/gmock.h>

#include "core/analysis/optimize/optimize.h"
#include "tests/analysis/fits.h"

namespace steelyard::testing {
namespace {

using ::testing::HasSubstr;

// `columns` are as in "'x ~ normal(0, 1)'".
std::string Drawn(const std::string& name, int rows, const std::string& columns,
                  const std::string& where = "") {
  return Cat("[tables.", name, "]\nsimulate = ", rows, "\ncolumns = [", columns, "]\n",
             where.empty() ? "" : Cat("where = '", where, "'\n"));
}

// Of a model with the parameters mu and sg.
v1::Optimum Checked(const std::string& tables, const std::string& term) {
  const std::string parameters =
      "[parameters]\nmu = { prior = 'uniform(-9, 9)', start = 0.5 }\n"
      "sg = { prior = 'log_normal(0, 1)', start = 1 }\n";
  v1::OptimizeOptions options;
  options.set_starts(1);
  return Must(Optimize(
      *Built(LoadModelText(Cat(tables, parameters, "[terms.t]\ndata = 'd'\n", term))), options));
}

v1::Optimum CheckedRows(int rows, const std::string& columns, const std::string& log_density,
                        const std::string& more = "") {
  return Checked(Drawn("d", rows, columns),
                 Cat("kind = 'rows'\nlog_density = '", log_density, "'\n", more));
}

v1::TermCheck CheckNamed(const v1::Optimum& optimum, const std::string& name) {
  const auto found = std::ranges::find(optimum.checks(), name, &v1::TermCheck::name);
  if (found == optimum.checks().end()) throw std::runtime_error("no check " + name);
  return *found;
}

// "failed", "caution", "not checked" or "passed".
std::string Outcome(const v1::Optimum& optimum, const std::string& name) {
  const v1::TermCheck check = CheckNamed(optimum, name);
  if (check.failed()) return "failed";
  for (const std::string& caution : optimum.cautions()) {
    if (caution.find(check.detail()) != std::string::npos) return "caution";
  }
  return check.not_checked().empty() ? "passed" : "not checked";
}

TEST(RowsCheck, GradesWrongErrorsByTheirSize) {
  const auto outcome = [](int rows, double sd, const std::string& more = "") {
    return Outcome(
        CheckedRows(rows, Cat("'x ~ normal(0, ", sd, ")'"), "normal_lpdf(x, mu, 1)", more),
        "misfit");
  };
  EXPECT_EQ(outcome(300, 1), "passed");
  EXPECT_EQ(outcome(300, 1.5), "failed");
  EXPECT_EQ(outcome(300, 0.5), "caution");
  EXPECT_EQ(outcome(20'000, 1.05), "caution");
  EXPECT_EQ(outcome(3, 1.3), "passed");
  EXPECT_EQ(outcome(3, 100), "failed");
  // The weight has widened the error bars as far as they need.
  EXPECT_EQ(outcome(300, 3, "weight = 0.1"), "caution");
  EXPECT_EQ(outcome(300, 3, "weight = 0"), "not checked");
}

TEST(RowsCheck, PassesEachDistributionOnItsOwnDraws) {
  for (const auto& [draw, density] : std::vector<std::pair<std::string, std::string>>{
           {"student_t(3, 1, 2)", "student_t_lpdf(x, 3, mu, sg)"},
           {"cauchy(1, 2)", "cauchy_lpdf(x, mu, sg)"},
           {"log_normal(1, 0.5)", "normal_lpdf(log(x), mu, sg) - log(x)"},
           {"gamma(2, 3)", "gamma_lpdf(x, sg, exp(mu))"},
           {"poisson(0.3)", "poisson_lpdf(x, sg)"},
           {"poisson(40)", "poisson_lpdf(x, sg)"},
           {"bernoulli(0.3)", "bernoulli_lpdf(x, logistic(mu))"},
           {"normal(if(row < 150, -4, 2), 1)",
            "logaddexp(log(0.3) + normal_lpdf(x, -4, sg), log(0.7) + normal_lpdf(x, mu, sg))"}}) {
    const v1::Optimum optimum = CheckedRows(500, Cat("'x ~ ", draw, "'"), density);
    EXPECT_EQ(Outcome(optimum, "misfit"), "passed") << density;
    EXPECT_EQ(Outcome(optimum, "residuals"), "passed") << density;
  }
}

TEST(RowsCheck, FindsWhatAFittedWidthHides) {
  const auto residuals = [](const std::string& columns, const std::string& density) {
    return CheckNamed(CheckedRows(500, columns, density), "residuals");
  };
  const v1::TermCheck peaks =
      residuals("'x ~ normal(if(row < 250, -2, 2), 0.2)'", "normal_lpdf(x, mu, sg)");
  EXPECT_TRUE(peaks.failed());
  const v1::TermCheck curve =
      residuals("'z ~ uniform(-2, 2)', 'x ~ normal(z^2, 0.5)'", "normal_lpdf(x, mu * z, sg)");
  EXPECT_TRUE(curve.failed());
  EXPECT_THAT(curve.detail(), HasSubstr("along 'z'"));
  const v1::TermCheck outlier =
      residuals("'u ~ normal(0, 1)', 'x = if(row == 16, 8, u)'", "normal_lpdf(x, mu, sg)");
  EXPECT_FALSE(outlier.failed());
  EXPECT_THAT(outlier.detail(), HasSubstr("row 17"));
  // These triple the fitted width, and the error bars with it.
  EXPECT_FALSE(
      residuals("'u ~ normal(0, 1)', 'x = if(row < 4, 40, u)'", "normal_lpdf(x, mu, sg)").failed());
}

TEST(RowsCheck, IgnoresATrendFarBelowTheErrors) {
  const v1::Optimum optimum =
      CheckedRows(200, "'z ~ uniform(-2, 2)', 'x = z + z^2 / 1000'", "normal_lpdf(x, mu * z, 1)");
  EXPECT_EQ(Outcome(optimum, "residuals"), "not checked");
  EXPECT_EQ(Outcome(optimum, "misfit"), "caution");
}

TEST(RowsCheck, FindsCountsThatScatterTooMuch) {
  EXPECT_EQ(
      Outcome(CheckedRows(300, "'r ~ gamma(5, 0.5)', 'x ~ poisson(r)'", "poisson_lpdf(x, sg)"),
              "misfit"),
      "failed");
}

TEST(RowsCheck, SeesThroughTruncationsAndFunctions) {
  const auto misfit = [](double sd, const std::string& where, const std::string& normalisation) {
    return Outcome(Checked(Drawn("d", 900, Cat("'x ~ normal(0, ", sd, ")'"), where) +
                               "[define]\n'unit(v)' = 'normal_lpdf(v, mu, 1)'\n",
                           Cat("kind = 'rows'\nlog_density = 'unit(x) - ", normalisation, "'")),
                   "misfit");
  };
  EXPECT_EQ(misfit(1, "x < 0.5", "normal_lcdf(0.5, mu, 1)"), "passed");
  EXPECT_EQ(misfit(1, "x > 0", "log1p(-exp(normal_lcdf(0, mu, 1)))"), "passed");
  EXPECT_EQ(
      misfit(1, "abs(x) < 1", "log(exp(normal_lcdf(1, mu, 1)) - exp(normal_lcdf(-1, mu, 1)))"),
      "passed");
  EXPECT_EQ(misfit(3, "x > -3", "normal_lccdf(-3, mu, 1)"), "failed");
  EXPECT_EQ(misfit(1, "x < 0.5", "normal_lcdf(0.5, mu, 2)"), "not checked");
}

TEST(RowsCheck, WhitensAMultivariateNormal) {
  const auto misfit = [](double covariance) {
    return Outcome(
        CheckedRows(300, "'x ~ normal(0, 1)', 'y ~ normal(0.8 * x, 0.6)'",
                    Cat("multi_normal_lpdf([x, y], [mu, mu], [[1], [", covariance, ", 1]])")),
        "misfit");
  };
  EXPECT_EQ(misfit(0.8), "passed");
  EXPECT_EQ(misfit(-0.8), "failed");
}

TEST(RowsCheck, SaysWhatItCannotCheck) {
  for (const char* density : {"-0.5 * ((x - mu) / sg)^2 - log(sg)", "2 * normal_lpdf(x, mu, sg)",
                              "normal_lpdf(x, mu, sg) + normal_lcdf(x, mu, 1)",
                              "if(x < 0, normal_lpdf(x, mu, sg), normal_lpdf(x, mu, 2 * sg))"}) {
    EXPECT_EQ(Outcome(CheckedRows(50, "'x ~ normal(0, 1)'", density), "misfit"), "not checked")
        << density;
  }
}

TEST(GaussianCheck, FindsNoiseThatIsCorrelated) {
  const std::string table =
      Drawn("d", 400, "'t ~ uniform(0, 100)', 'y ~ normal(sin(t) + cos(t / 3), 0.3)'");
  const std::string term = "kind = 'gaussian'\ny = 'y'\nmean = 'mu + t / 1e9'\n";
  EXPECT_EQ(Outcome(Checked(table, term + "variance = 'sg^2'"), "residuals"), "failed");
  EXPECT_TRUE(Checked(table, term + "variance = '0.09'\nx = ['t']\nkernel = 'matern32(sg)'").ok());
}

constexpr char kNormalData[] = "'x ~ normal(0, 1)'";
constexpr char kNormalDensity[] = "log_density = 'normal_lpdf(x, mu, sg)'\nbank = 'b'\n";

v1::Optimum CheckedUnbinned(const std::string& bank, const std::string& proposal,
                            const std::string& where = "", const std::string& data = kNormalData) {
  return Checked(Drawn("d", 500, data) + Drawn("b", 20'000, bank, where),
                 Cat("kind = 'unbinned'\n", kNormalDensity, "log_proposal = '", proposal, "'"));
}

TEST(UnbinnedCheck, ComparesTheDataWithTheBank) {
  const auto outcome = [](const std::string& data) {
    return Outcome(CheckedUnbinned("'x ~ normal(0, 3)'", "normal_lpdf(x, 0, 3)", "", data),
                   "misfit");
  };
  EXPECT_EQ(outcome(kNormalData), "passed");
  EXPECT_EQ(outcome("'u ~ normal(0, 1)', 'x = floor(4 * u + 0.5) / 4'"), "passed");
  EXPECT_EQ(outcome("'x ~ normal(if(row < 250, -2, 2), 0.5)'"), "failed");
}

TEST(CoverageCheck, FindsEndsAndHolesOfABank) {
  const auto coverage = [](const std::string& where) {
    return CheckNamed(CheckedUnbinned("'x ~ normal(0, 1.5)'", "normal_lpdf(x, 0, 1.5)", where),
                      "coverage");
  };
  EXPECT_GT(coverage("").p_value(), 0.01);
  EXPECT_TRUE(coverage("x < 2").failed());
  EXPECT_THAT(coverage("x < 2").detail(), HasSubstr("beyond the bank's range"));
  EXPECT_TRUE(coverage("abs(x - 1) > 0.2").failed());
  EXPECT_THAT(coverage("abs(x - 1) > 0.2").detail(), HasSubstr("in a gap of the bank"));
}

TEST(CoverageCheck, LooksWithinEachStratum) {
  const v1::Optimum optimum = Checked(
      Drawn("d", 600, "'s ~ bernoulli(0.5)', 'x ~ normal(0, 1)'") +
          Drawn("b", 20'000, "'s ~ bernoulli(0.5)', 'x ~ uniform(-6, 6)'", "s == 0 or x < 1.5"),
      Cat("kind = 'unbinned'\n", kNormalDensity, "log_proposal = '0'\nstrata = [{ on = 's' }]"));
  EXPECT_TRUE(CheckNamed(optimum, "coverage").failed());
  EXPECT_THAT(CheckNamed(optimum, "coverage").detail(), HasSubstr("'s' = '1'"));
}

TEST(ProposalCheck, PassesEveryRightWayToWriteIt) {
  for (const auto& [bank, proposal, where] : std::vector<std::array<std::string, 3>>{
           {"'x ~ normal(0, 2)'", "normal_lpdf(x, 0, 2) + 7", ""},
           {"'x ~ normal(0, 2)'", "-x^2 / 8", ""},
           {"'x ~ uniform(-6, 6)'", "0", ""},
           {"'u ~ uniform(-2.5, 2.5)', 'x = sinh(u)'", "-log(1 + x^2) / 2", ""},
           {"'u ~ uniform(0, 1)', 'v ~ uniform(-1, 1)', 'x = 6 * v'", "-x^2 / 8",
            "u < exp(-x^2 / 8)"},
           {"'x ~ normal(0, 2)', 'n ~ normal(0, 1)'", "normal_lpdf(x, 0, 2)", "x + n < 4"},
           {"'u ~ normal(0, 1)', 'x = 2 * u'", "normal_lpdf(x, 0, 2)", "x < 4"},
           {"'u ~ normal(0, 1)', 'x ~ normal(u, 1)'", "normal_lpdf(x, 0, sqrt(2))", ""},
           {"'x ~ normal(0, if(row < 10000, 1, 3))'",
            "logaddexp(normal_lpdf(x, 0, 1), normal_lpdf(x, 0, 3)) - log(2)", ""}}) {
    EXPECT_EQ(Outcome(CheckedUnbinned(bank, proposal, where), "proposal"), "passed") << proposal;
  }
}

TEST(ProposalCheck, CautionsOfOneThatHoldsOnlyAfterTheCut) {
  EXPECT_EQ(Outcome(CheckedUnbinned("'u ~ uniform(0, 1)', 'x ~ uniform(-6, 6)'",
                                    "normal_lpdf(x, 0, 2)", "u < exp(-x^2 / 8)"),
                    "proposal"),
            "caution");
}

TEST(ProposalCheck, FailsEveryWrongOne) {
  for (const auto& [bank, proposal] : std::vector<std::array<std::string, 2>>{
           {"'x ~ normal(0, 2)'", "normal_lpdf(x, 0, 2.2)"},
           {"'x ~ normal(0, 2)'", "-x^2 / 4"},
           {"'x ~ normal(0, 2)'", "0"},
           {"'x ~ uniform(-6, 6)'", "normal_lpdf(x, 0, 3)"},
           {"'u ~ normal(0, 1)', 'x = 2 * u'", "normal_lpdf(x, 0, 4)"},
           {"'u ~ normal(0, 1)', 'x = 1.5 * u'", "0"},
           {"'u ~ uniform(-2.5, 2.5)', 'x = sinh(u)'", "0"},
           {"'u ~ normal(0, 1)', 'x ~ normal(u, 1.5)'", "normal_lpdf(x, 0, 1.5)"}}) {
    EXPECT_EQ(Outcome(CheckedUnbinned(bank, proposal), "proposal"), "failed") << bank << proposal;
  }
}

v1::Optimum CheckedBinned(int data_rows, int bank_rows, const std::string& axes,
                          const std::string& data = kNormalData) {
  const std::string other = ", 'y ~ uniform(0, 1)'";
  return Checked(
      Drawn("d", data_rows, data + other) + Drawn("b", bank_rows, "'x ~ normal(0, 1.5)'" + other),
      Cat("kind = 'binned'\n", kNormalDensity, "log_proposal = 'normal_lpdf(x, 0, 1.5)'\naxes = [",
          axes, "]"));
}

TEST(BinnedCheck, AllowsForTheBanksNoiseAndForSparseBins) {
  const std::string fine = "{ on = 'x', min = -3, max = 3, bins = 40 }";
  const std::string sparse = fine + ", { on = 'y', min = 0, max = 1, bins = 20 }";
  EXPECT_EQ(Outcome(CheckedBinned(20'000, 4000, fine), "misfit"), "passed");
  EXPECT_EQ(Outcome(CheckedBinned(300, 30'000, sparse), "misfit"), "passed");
  EXPECT_EQ(Outcome(CheckedBinned(300, 30'000, sparse, "'x ~ normal(if(row < 150, -1, 1), 0.4)'"),
                    "residuals"),
            "failed");
}

TEST(BinnedCheck, CountsTheRowsOutsideItsAxes) {
  const v1::Optimum optimum =
      CheckedBinned(900, 20'000, "{ on = 'x', min = -1, max = 1, bins = 8 }");
  EXPECT_EQ(Outcome(optimum, "left_out"), "caution");
  EXPECT_NEAR(CheckNamed(optimum, "left_out").statistic(), 0.317 * 900, 50);
}

}  // namespace
}  // namespace steelyard::testing
