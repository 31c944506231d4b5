#include <cmath>
#include <stop_token>
#include <thread>

#include "absl/strings/escaping.h"
#include "tests/analysis/fits.h"

namespace steelyard::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// a is normal(1, 2), b is gamma(3, 2) and c is beta(2, 5).
std::shared_ptr<const Model> KnownModel() {
  return Built(LoadModelText(R"toml(
    [parameters]
    a = { prior = "flat()", truth = 1.5 }
    b = "gamma(3, 2)"
    c = "beta(2, 5)"
    [derived]
    twice = "2 * a"
    [terms.only]
    kind = "rows"
    log_density = "normal_lpdf(a, 1, 2)"
  )toml"));
}

enum class Kind : uint8_t { kNuts, kStandIn, kEnsemble };

class EverySampler : public ::testing::TestWithParam<Kind> {
 protected:
  v1::FitOptions Options(int warmup = 0, int draws = 0) const {
    v1::FitOptions options;
    if (GetParam() == Kind::kEnsemble) options.set_sampler(v1::FitOptions::ENSEMBLE);
    if (GetParam() == Kind::kStandIn) options.set_stand_in(true);
    if (warmup > 0) options.set_warmup(warmup);
    if (draws > 0) options.set_draws(draws);
    return Must(ResolveFitOptions(*model_, options));
  }

  std::unique_ptr<Chain> Started(const v1::FitOptions& options, int index) const {
    return Must(Chain::Resume(*model_, options, index, Must(StartChains(*model_, options))[index]));
  }

  const std::shared_ptr<const Model> model_ = KnownModel();
};

TEST_P(EverySampler, RecoversKnownMoments) {
  const v1::FitSummary summary = Must(Fit(*model_, Options())).summary;
  EXPECT_TRUE(summary.ok()) << ProblemsOf(summary);
  const std::map<std::string, std::pair<double, double>> moments = {
      {"a", {1, 2}},
      {"b", {1.5, std::sqrt(0.75)}},
      {"c", {2.0 / 7, std::sqrt(10.0 / 392)}},
      {"twice", {2, 4}}};
  for (const auto& [name, known] : moments) {
    const v1::ParameterSummary found = Named(summary, name);
    EXPECT_NEAR(found.mean(), known.first, 4 * found.mcse_mean()) << name;
    EXPECT_NEAR(found.sd(), known.second, 4 * found.mcse_sd()) << name;
    EXPECT_EQ(found.derived(), name == "twice");
    EXPECT_EQ(found.has_autocorrelation_time(), GetParam() == Kind::kEnsemble);
  }
  EXPECT_EQ(Named(summary, "a").truth(), 1.5);
}

TEST_P(EverySampler, ResumesFromAnyIterationWithTheSameBits) {
  const v1::FitOptions options = Options(150, 70);
  const auto steady = Started(options, 1);
  auto resumed = Started(options, 1);
  std::vector<double> steady_rows, resumed_rows;
  while (steady->iterations() < 220) {
    resumed = Must(Chain::Resume(*model_, options, 1, resumed->Checkpoint()));
    Must(steady->Advance({}, steady_rows));
    Must(resumed->Advance({}, resumed_rows));
  }
  EXPECT_EQ(steady_rows.size(), 70 * RowsPerDraw(options) * FitColumns(*model_, options).size());
  EXPECT_EQ(steady_rows, resumed_rows);
  EXPECT_EQ(steady->Checkpoint(), resumed->Checkpoint());
}

TEST_P(EverySampler, IsUnchangedByCancellationAtAnyMoment) {
  const v1::FitOptions options = Options(150, 300);
  const auto chain = Started(options, 0);
  ChainRecord record;
  for (int round = 0; chain->iterations() < 450; ++round) {
    std::stop_source source;
    const std::jthread canceller([&] { source.request_stop(); });
    if (round % 2 == 0) source.request_stop();
    const Execution execution{.stop = source.get_token()};
    for (int i = 0; i < 5 && chain->iterations() < 450; ++i) {
      const absl::Status status = chain->Advance(execution, record.rows);
      EXPECT_TRUE(absl::IsCancelled(status) || (status.ok() && round % 2 == 1));
    }
    if (chain->iterations() < 450) Must(chain->Advance({}, record.rows));
  }
  const ChainRecord undisturbed = Must(Fit(*model_, options)).chains[0];
  EXPECT_EQ(record.rows, undisturbed.rows);
  EXPECT_EQ(chain->Checkpoint(), undisturbed.checkpoint);
}

TEST_P(EverySampler, RefusesACheckpointOfAnotherModel) {
  const std::string checkpoint = Started(Options(), 0)->Checkpoint();
  const auto other = ModelOfFormula("x = 'normal(0, 1)'", "x");
  ExpectError(Chain::Resume(*other, Options(), 0, checkpoint), absl::StatusCode::kDataLoss, "suit");
  ExpectError(Chain::Resume(*model_, Options(), 0, checkpoint.substr(0, 40)),
              absl::StatusCode::kDataLoss, "checkpoint");
}

TEST_P(EverySampler, GivesTheSameBitsOnAnyThreads) {
  // The bank is large enough for one evaluation to be shared between threads.
  const auto model = Built(LoadModelText(R"toml(
    [tables]
    observed = { simulate = 300, seed = 1, columns = ["x ~ normal(0.2, 1)"] }
    bank = { simulate = 150_000, seed = 2, columns = ["x ~ normal(0, 1.5)"] }
    [parameters]
    mean = "normal(0, 1)"
    sd = "uniform(0.5, 1.4)"
    [terms.x]
    kind = "unbinned"
    data = "observed"
    bank = "bank"
    log_density = "normal_lpdf(x, mean, sd)"
    log_proposal = "normal_lpdf(x, 0, 1.5)"
  )toml"));
  v1::FitOptions options = Options(GetParam() == Kind::kEnsemble ? 10 : 100, 20);
  options.set_chains(2);
  const FitResult alone = Must(Fit(*model, options));
  for (const int threads : {2, 7}) {
    ThreadPool pool(threads);
    const FitResult shared = Must(Fit(*model, options, {.pool = &pool}));
    EXPECT_EQ(shared.chains[0].rows, alone.chains[0].rows);
    EXPECT_EQ(shared.chains[1].rows, alone.chains[1].rows);
    EXPECT_EQ(shared.summary.DebugString(), alone.summary.DebugString());
  }
  EXPECT_NE(alone.chains[0].rows, alone.chains[1].rows);
}

INSTANTIATE_TEST_SUITE_P(Fit, EverySampler,
                         ::testing::Values(Kind::kNuts, Kind::kStandIn, Kind::kEnsemble));

// Servers keep checkpoints across upgrades, so these bytes must always open.
TEST(Checkpoint, OfTheFirstReleaseResumes) {
  const std::string stored = absl::HexStringToBytes(
      "08071020"                  // 7 iterations and 32 gradients.
      "2a32"                      // NUTS:
      "0a1d0a08000000000000f03f"  // at 1,
      "1208000000000000f0bf"      // with gradient -1
      "19000000000000e0bf"        // and log-density -0.5;
      "12080000000000000040"      // a metric of 2;
      "19000000000000d03f");      // and a step of 0.25.
  const auto model = ModelOfFormula("x = 'flat()'", "-x^2 / 2");
  v1::FitOptions options;
  options.set_warmup(5);
  const auto chain =
      Must(Chain::Resume(*model, Must(ResolveFitOptions(*model, options)), 0, stored));
  EXPECT_EQ(chain->iterations(), 7);
  EXPECT_EQ(chain->Checkpoint(), stored);
  std::vector<double> row;
  Must(chain->Advance({}, row));
  ASSERT_EQ(row.size(), 8);
  EXPECT_EQ(row[2], 0.25);
  EXPECT_DOUBLE_EQ(row[0], -row[7] * row[7] / 2);
}

TEST(FitOptions, HaveDefaultsThatResolveToThemselves) {
  const auto model = KnownModel();
  const v1::FitOptions options = Must(ResolveFitOptions(*model, {}));
  EXPECT_EQ(options.chains(), 4);
  EXPECT_EQ(options.draws(), 1000);
  EXPECT_EQ(options.max_draws(), 10'000);
  EXPECT_EQ(Must(ResolveFitOptions(*model, options)).DebugString(), options.DebugString());
  EXPECT_THAT(FitColumns(*model, options),
              ElementsAre("lp__", "accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__",
                          "divergent__", "energy__", "a", "b", "c", "twice"));
}

TEST(FitOptions, AreRefusedByName) {
  const auto model = KnownModel();
  const auto resolved = [&](auto change) {
    v1::FitOptions options;
    change(options);
    return ResolveFitOptions(*model, options);
  };
  const auto with_walkers = [&](int walkers) {
    return resolved([&](auto& options) {
      options.set_sampler(v1::FitOptions::ENSEMBLE);
      options.set_walkers(walkers);
    });
  };
  ExpectBadInput(resolved([](auto& options) { options.set_chains(0); }), "chains", "at least 1");
  ExpectBadInput(resolved([](auto& options) { options.set_draws(-5); }), "draws", "-5");
  ExpectBadInput(resolved([](auto& options) { options.set_warmup(-1); }), "warmup");
  ExpectBadInput(resolved([](auto& options) { options.set_walkers(20); }), "ensemble");
  ExpectBadInput(with_walkers(4), "at least 6");
  ExpectBadInput(with_walkers(11), "even");
  ExpectError(resolved([](auto& options) { options.set_draws(90'000'000); }),
              absl::StatusCode::kResourceExhausted, "GB", "at most");
  ExpectBadInput(Fit(*ModelOfFormula("x = 1", "x"), {}), "no free parameter");
}

TEST(FitStart, NamesTheTermAndRowWhenNoneWorks) {
  const auto model = Built(LoadModelWithFiles(R"toml(
    [tables]
    events = "events.csv"
    [parameters]
    rate = "exponential(1)"
    [terms.waits]
    kind = "rows"
    data = "events"
    log_density = "exponential_lpdf(wait, rate)"
  )toml",
                                              {{"events.csv", "wait\n1\n-2\n3\n"}}));
  ExpectBadInput(Fit(*model, {}), "no starting point", "waits", "events.csv:3");
}

TEST(FitStart, NamesAStartThatIsImpossible) {
  ExpectBadInput(Fit(*ModelOfFormula("x = { prior = 'normal(0, 1)', start = -1 }", "log(x)"), {}),
                 "`start`", "x = -1", "only");
}

TEST(FitStart, FindsAPeakFarFromTheOriginUnderAFlatPrior) {
  const auto model =
      ModelOfFormula("epoch = 'flat()'\nperiod = { prior = 'flat()', min = 0 }",
                     "normal_lpdf(epoch, 2457000.5, 1e-4) + normal_lpdf(period, 3.8, 1e-5)");
  const v1::FitSummary summary = Must(Fit(*model, {})).summary;
  EXPECT_TRUE(summary.ok()) << ProblemsOf(summary);
  EXPECT_NEAR(Named(summary, "epoch").mean(), 2457000.5, 1e-5);
  EXPECT_NEAR(Named(summary, "period").sd(), 1e-5, 1e-6);
}

TEST(Verdict, SamplesOnUnlessTheDrawsWereGiven) {
  // Tails this heavy take NUTS many draws.
  const auto model =
      ModelOfFormula("x = 'cauchy(0, 1)'\ny = 'cauchy(0, 1)'\nz = 'cauchy(0, 1)'", "0");
  const v1::FitSummary longer = Must(Fit(*model, {})).summary;
  EXPECT_TRUE(longer.ok()) << ProblemsOf(longer);
  EXPECT_GT(longer.draws(), 1000);

  v1::FitOptions options;
  options.set_draws(200);
  const v1::FitSummary given = Must(Fit(*model, options)).summary;
  EXPECT_FALSE(given.ok());
  EXPECT_EQ(given.draws(), 200);
  EXPECT_THAT(ProblemsOf(given), ::testing::AllOf(HasSubstr("Too few effective draws of"),
                                                  HasSubstr("Run again with about")));
}

TEST(Verdict, ReportsDivergencesAndCountsRejectedPoints) {
  const v1::FitSummary summary =
      Must(Fit(*ModelOfFormula("x = 'normal(0, 1)'", "if(x > 0, 0, log(0 * x))"), {})).summary;
  EXPECT_FALSE(summary.ok());
  EXPECT_THAT(ProblemsOf(summary), HasSubstr("diverged"));
  EXPECT_GE(summary.rejected_evaluations(), summary.divergences());
}

TEST(Verdict, FailsAnImproperPosterior) {
  v1::FitOptions options;
  options.set_draws(300);
  const auto model = ModelOfFormula("a = 'flat()'\nb = 'flat()'", "normal_lpdf(a + b, 0, 1)");
  EXPECT_FALSE(Must(Fit(*model, options)).summary.ok());
}

}  // namespace
}  // namespace steelyard::testing
