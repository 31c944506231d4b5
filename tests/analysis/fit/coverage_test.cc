// Whether a fit finds all of its posterior: modes, tails, walls and circles, and the evidence.
#include <cmath>
#include <numbers>

#include "core/analysis/optimize/optimize.h"
#include "core/infer/diagnostics/diagnostics.h"
#include "tests/analysis/fits.h"

namespace steelyard::testing {
namespace {

using std::numbers::pi;
using ::testing::HasSubstr;

v1::FitSummary PassingFit(const Model& model, const v1::FitOptions& options = {}) {
  const v1::FitSummary summary = Must(Fit(model, options)).summary;
  EXPECT_TRUE(summary.ok()) << ProblemsOf(summary);
  return summary;
}

void ExpectEvidence(const v1::FitSummary& summary, double known, double slack = 0) {
  ASSERT_TRUE(summary.has_log_evidence()) << summary.no_evidence_reason();
  EXPECT_NEAR(summary.log_evidence(), known, 4 * summary.log_evidence_error() + slack);
  EXPECT_LT(summary.log_evidence_error(), 0.05);
}

std::shared_ptr<const Model> NarrowMode() {
  return ModelOfFormula("x = 'uniform(-50, 50)'",
                        "logaddexp(log(0.01) + normal_lpdf(x, -10, 1), "
                        "log(0.99) + normal_lpdf(x, 20, 0.01))");
}

TEST(Modes, GetTheirTrueSharesFromEitherSampler) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    v1::FitOptions options = Seeded(seed);
    if (seed == 2) options.set_sampler(v1::FitOptions::ENSEMBLE);
    const v1::FitSummary summary = PassingFit(*NarrowMode(), options);
    ASSERT_EQ(summary.modes_size(), 2);
    EXPECT_NEAR(summary.modes(0).share(), 0.99, 0.002);
    EXPECT_NEAR(summary.modes(0).place().at("x"), 20, 0.01);
    EXPECT_NEAR(summary.modes(1).place().at("x"), -10, 0.3);
    EXPECT_NEAR(summary.parameters(0).mean(), 19.7, 4 * summary.parameters(0).mcse_mean());
    ExpectEvidence(summary, -std::log(100));
  }
}

TEST(Modes, AreReportedByOptimize) {
  const v1::Optimum best = Must(Optimize(*NarrowMode(), {}));
  EXPECT_NEAR(best.parameters(0).value(), 20, 1e-6);
  ASSERT_EQ(best.modes_size(), 2);
  EXPECT_NEAR(best.modes(1).share(), 0.01, 0.001);
  const auto twins = ModelOfFormula("x = 'normal(0, 5)'", "normal_lpdf(x^2, 9, 0.5)");
  EXPECT_THAT(CautionsOf(Must(Optimize(*twins, {}))), HasSubstr("about 50% of the probability"));
}

TEST(Modes, ResumeFromAnyIterationWithTheSameBits) {
  const auto model = NarrowMode();
  const v1::FitOptions options = Must(ResolveFitOptions(*model, {}));
  ThreadPool pool(3);
  const FitResult whole = Must(Fit(*model, options, {.pool = &pool}));
  std::string checkpoint = Must(StartChains(*model, options))[1];
  std::vector<double> rows;
  while (rows.size() < whole.chains[1].rows.size()) {
    const auto chain = Must(Chain::Resume(*model, options, 1, checkpoint));
    Must(chain->Advance({}, rows));
    checkpoint = chain->Checkpoint();
  }
  EXPECT_EQ(rows, whole.chains[1].rows);
}

TEST(Modes, OfTheEggboxAreAllFound) {
  const v1::FitSummary summary = PassingFit(*ModelOfFormula(
      "x = 'uniform(0, 10 * pi)'\ny = 'uniform(0, 10 * pi)'", "(2 + cos(x / 2) * cos(y / 2))^5"));
  EXPECT_EQ(summary.modes_size(), 18);
  // Eight lie inside, eight on an edge and two in a corner.
  EXPECT_NEAR(summary.modes(0).share(), 1 / 12.5, 0.015);
  ExpectEvidence(summary, 235.856, 0.001);
}

TEST(Modes, ThatJumpsCannotJoinFailTheFit) {
  // Each mode is too far from normal, in too many parameters, for a jump to be accepted.
  std::string parameters = "x = 'normal(0, 5)'\nz0 = 'normal(0, 1)'\n";
  for (int i = 1; i < 120; ++i)
    parameters += Cat("z", i, " = 'normal(0.95 * z", i - 1, ", 0.3)'\n");
  v1::FitOptions options;
  options.set_chains(1);
  options.set_draws(100);
  options.set_warmup(10);
  const v1::FitSummary summary =
      Must(Fit(*ModelOfFormula(parameters, "normal_lpdf(x^2, 9, 0.5)"), options)).summary;
  EXPECT_THAT(ProblemsOf(summary), HasSubstr("too seldom to establish their shares"));
  EXPECT_FALSE(summary.has_log_evidence());
}

TEST(Search, FindsThePeriodOfASinusoid) {
  const auto model = Built(LoadModelText(R"toml(
    tables.d = { simulate = 30, seed = 4, columns = ["t ~ uniform(0, 100)", "y ~ normal(3 * sin(2 * pi * t / 1.73), 1)"] }
    parameters = { P = "uniform(1, 100)", A = "normal(0, 10)", B = "normal(0, 10)" }
    terms.t = { kind = "rows", data = "d", log_density = "normal_lpdf(y, A * sin(2*pi*t/P) + B * cos(2*pi*t/P), 1)" }
  )toml"));
  const v1::FitSummary summary = PassingFit(*model);
  EXPECT_NEAR(Named(summary, "P").mean(), 1.73, 0.006);
  EXPECT_GT(summary.search().peaks(), 20);
  EXPECT_NEAR(Named(Must(Optimize(*model, {})), "P").value(), 1.73, 0.006);
}

TEST(Search, AvoidsTheNeckOfAFunnel) {
  // The highest point has v = -(size - 1) * 1.5^2.
  for (const int size : {10, 150}) {
    std::string parameters = "v = 'normal(0, 1.5)'\n";
    for (int i = 1; i < size; ++i) parameters += Cat("x", i, " = 'normal(0, exp(v))'\n");
    v1::FitOptions options;
    options.set_warmup(0);
    options.set_draws(1);
    const v1::FitSummary summary = Must(Fit(*ModelOfFormula(parameters, "0"), options)).summary;
    EXPECT_GT(summary.modes(0).place().at("v"), -5) << size;
  }
}

TEST(Evidence, IsWorkedOnToTheErrorAskedFor) {
  // A Poisson count under a gamma prior is negative binomial.
  const auto model = ModelOfFormula("rate = 'gamma(3, 2)'\nscale = 7", "poisson_lpdf(4, rate)");
  v1::FitOptions options;
  options.set_evidence(5e-4);
  const v1::FitSummary summary = PassingFit(*model, options);
  ExpectEvidence(summary, std::log(15 * 8 / 2187.0));
  EXPECT_LT(summary.log_evidence_error(), 5e-4);
  EXPECT_EQ(summary.fixed().at("scale"), 7);
  EXPECT_EQ(CautionsOf(summary), "");
}

TEST(Evidence, IsUnsetUnderAnImproperPrior) {
  const auto model = ModelOfFormula("a = 'flat()'", "-a^2");
  const v1::FitSummary summary = PassingFit(*model);
  EXPECT_FALSE(summary.has_log_evidence());
  EXPECT_THAT(summary.no_evidence_reason(), HasSubstr("prior of a is flat"));
  v1::FitOptions options;
  options.set_evidence(0.1);
  ExpectBadInput(Fit(*model, options), "normalised priors");
}

// How often the first parameter of a NUTS fit meets a condition.
Diagnostics ShareOfFirst(const FitResult& fit, bool (*meets)(double)) {
  std::vector<double> met;
  for (const ChainRecord& chain : fit.chains) {
    for (size_t at = 7; at < chain.rows.size(); at += fit.columns.size())
      met.push_back(meets(chain.rows[at]) ? 1 : 0);
  }
  return Diagnostician({4, met.size() / 4}).Diagnose(met);
}

TEST(Tails, ThatTheChainsMissedAreSampled) {
  SKIP_WITHOUT_SHARED_DATA();
  v1::FitOptions options;
  options.set_max_draws(2000);
  const FitResult fit =
      Must(Fit(*Built(LoadModelFile(SharedPath("models/desi_union3.toml"))), options));
  EXPECT_TRUE(fit.summary.ok()) << ProblemsOf(fit.summary);
  // Chains that miss the tail hold under 0.5% there, with next to no error.
  const Diagnostics tail = ShareOfFirst(fit, [](double om) { return om < 0.25; });
  EXPECT_NEAR(tail.mean, 0.0136, 3 * tail.mcse_mean);
  EXPECT_GT(tail.mean, 0.008);
  ExpectEvidence(fit.summary, 27.76, 0.02);
  EXPECT_GT(fit.summary.discarded_draws(), 0);
  EXPECT_EQ(fit.chains[0].rows.size(), fit.summary.draws() * fit.columns.size());
}

// The marginal of x is known exactly, since y is normalised at each x. Towards large x, y follows
// a curve that gets thirty times thinner.
TEST(Tails, ThatAreThinAreFollowedAndSampled) {
  const auto model = Built(LoadModelText(R"toml(
    parameters = { x = "uniform(-30, 30)", y = "uniform(-30, 30)" }
    define.out = "1 / (1 + exp(-2 * (x - 3)))"
    [terms.t]
    kind = "rows"
    log_density = """logaddexp(log(0.99) + normal_lpdf(x, 0, 1), log(0.01) + normal_lpdf(x, 4, 3))
                     + normal_lpdf(y, out * x / 2, 30^-out)"""
  )toml"));
  const double known = 0.01 / 2 + 0.99 * std::erfc(4 / std::sqrt(2)) / 2;
  for (const uint64_t seed : {1, 2, 3}) {
    v1::FitOptions options;
    options.set_seed(seed);
    const FitResult fit = Must(Fit(*model, options));
    EXPECT_TRUE(fit.summary.ok()) << ProblemsOf(fit.summary);
    EXPECT_NEAR(ShareOfFirst(fit, [](double x) { return x > 4; }).mean, known, 0.4 * known);
    ExpectEvidence(fit.summary, -2 * std::log(60), 0.002);
  }
}

absl::StatusOr<std::shared_ptr<const Model>> Requiring(const std::string& conditions) {
  const ModelInputs inputs = Must(LoadModelText(Cat("require = [", conditions, R"toml(]
    parameters = { a = "normal(0, 1)", b = "normal(0, 1)", c = 2 }
    terms.t = { kind = "rows", log_density = "0" }
  )toml")));
  return BuildModel(inputs.spec, inputs.tables);
}

TEST(Require, CutsAndNormalisesThePrior) {
  const auto model = Must(Requiring("'a < b', 'a + b > 0', 'c > 1'"));
  EXPECT_NEAR(model->parameters().LogPrior({{0, 1}}, {}), std::log(4 / (2 * pi)) - 0.5, 1e-3);
  EXPECT_EQ(model->parameters().LogPrior({{1, 0}}, {}), -kInfinity);
  const v1::FitSummary summary = PassingFit(*model);
  EXPECT_EQ(summary.divergences(), 0);
  EXPECT_EQ(CautionsOf(summary), "");
  EXPECT_NEAR(Named(summary, "b").mean(), 2 / std::sqrt(pi), 4 * Named(summary, "b").mcse_mean());
  ExpectEvidence(summary, 0);
}

TEST(Require, RefusesWhatCannotBeACondition) {
  ExpectBadInput(Requiring("'a + b'"), "require[0]", "comparison");
  ExpectBadInput(Requiring("'a < b', 'c < 1'"), "require[1]", "fixed values");
  ExpectBadInput(Requiring("'a < b', 'b < a'"), "keep nothing");
  ExpectBadInput(Requiring("'a < d'"), "require[0]", "'d'");
}

TEST(Periodic, IsSummarisedOnTheCircle) {
  // A von Mises density across the ends of the range, with I0(50) = 2.93255e20.
  const auto model =
      ModelOfFormula("w = { prior = 'uniform(0, 2 * pi)', periodic = true }", "50 * cos(w + 0.05)");
  const FitResult fit = Must(Fit(*model, {}));
  EXPECT_TRUE(fit.summary.ok()) << ProblemsOf(fit.summary);
  EXPECT_EQ(fit.summary.modes_size(), 1);
  EXPECT_NEAR(fit.summary.parameters(0).mean(), 2 * pi - 0.05, 0.015);
  EXPECT_NEAR(fit.summary.parameters(0).sd(), 0.1421, 0.01);
  ExpectEvidence(fit.summary, std::log(2.93255e20));
  for (size_t at = 7; at < fit.chains[0].rows.size(); at += 8) {
    ASSERT_NEAR(fit.chains[0].rows[at], pi, pi);
  }
  const v1::Optimum best = Must(Optimize(
      *ModelOfFormula("w = { prior = 'uniform(0, 1)', periodic = true }", "cos(2 * pi * w)"), {}));
  EXPECT_FALSE(best.parameters(0).at_bound());
  EXPECT_NEAR(best.parameters(0).sd(), 1 / (2 * pi), 1e-5);
  EXPECT_ANY_THROW(ModelOfFormula("w = { prior = 'normal(0, 1)', periodic = true }", "w"));
}

TEST(Cautions, NameABoundThatSetsTheAnswer) {
  const auto beyond = [](const std::string& prior, double peak) {
    return CautionsOf(PassingFit(
        *ModelOfFormula(Cat("a = '", prior, "'\nb = 'normal(0, 100)'"),
                        Cat("normal_lpdf(", peak, ", a, 0.22) + normal_lpdf(b, 3 * a, 0.05)"))));
  };
  EXPECT_THAT(beyond("uniform(-5, -2)", 0.7), HasSubstr("prior's bound a = -2"));
  EXPECT_EQ(beyond("uniform(-5, -2)", -1.8), "");
  EXPECT_EQ(beyond("exponential(100)", 0.5), "");
}

TEST(Cautions, NameAnSdThatDoesNotExist) {
  const v1::FitSummary summary = PassingFit(*Built(LoadModelText(R"toml(
    parameters = { x = "uniform(-30, 30)", c = "cauchy(0, 1)" }
    terms.t = { kind = "rows", log_density = "logaddexp(-(x + 5)^2, -(x - 5)^2)" }
  )toml")));
  EXPECT_THAT(summary.cautions(), ::testing::Contains(HasSubstr("The sd of c is uncertain")));
}

TEST(Cautions, NameAMissedTruth) {
  const auto model = ModelOfFormula("a = { prior = 'flat()', truth = 7 }", "normal_lpdf(a, 0, 1)");
  EXPECT_THAT(CautionsOf(PassingFit(*model)), HasSubstr("truth of a is missed by"));
  EXPECT_THAT(CautionsOf(Must(Optimize(*model, {}))), HasSubstr("missed by 7.0 sd"));
}

TEST(Cautions, NameWhatCutsThePosterior) {
  v1::FitOptions options;
  options.set_sampler(v1::FitOptions::ENSEMBLE);
  const auto model = ModelOfFormula("a = 'normal(0, 1)'", "0.001 * sqrt(1 - a)");
  EXPECT_THAT(CautionsOf(Must(Fit(*model, options)).summary),
              ::testing::AllOf(HasSubstr("is undefined"), HasSubstr("term 'only'")));
}

TEST(StandIn, DoesNotHideDivergences) {
  v1::FitOptions options;
  options.set_stand_in(true);
  const auto model = ModelOfFormula("x = 'normal(0, 1)'", "if(x > -1.9, 0, log(0 * x))");
  const v1::FitSummary summary = Must(Fit(*model, options)).summary;
  EXPECT_LT(summary.nuts_transitions(), summary.chains() * summary.draws());
  EXPECT_THAT(ProblemsOf(summary), HasSubstr(Cat("of ", summary.nuts_transitions(), " NUTS")));
}

}  // namespace
}  // namespace steelyard::testing
