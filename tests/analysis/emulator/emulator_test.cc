#include "core/analysis/emulator/training.h"
#include "core/analysis/fit/checkpoint.h"
#include "tests/analysis/fits.h"

namespace steelyard::testing {
namespace {

// The data fix `mean` to 0.1 about 0. The prior of u is flat there, so v keeps its own.
std::shared_ptr<const Model> ModelWithMean(const std::string& mean, const std::string& more = "") {
  return Built(LoadModelText(Cat(R"toml(
    tables.d = { simulate = 10_000, seed = 1, columns = ["y ~ normal(0, 10)"] }
    parameters = { u = "uniform(-40, 40)", v = "normal(0.5, 0.5)" }
    derived.mean = ")toml",
                                 mean, R"toml("
    terms.t = { kind = "rows", data = "d", log_density = "normal_lpdf(y, )toml",
                                 mean, ", 10)\" }\n", more)));
}

bool IsEmulated(const std::string& checkpoint) {
  return Must(ParseCheckpoint(checkpoint)).plan().has_emulator();
}

// Before any review, which may add jumps for the sake of this posterior's tail.
TEST(Emulator, TakesUnderAGradientADraw) {
  const auto model = ModelWithMean("u + exp(v)");
  for (const uint64_t seed : {1, 2, 3}) {
    const v1::FitOptions options = Must(ResolveFitOptions(*model, Seeded(seed)));
    const auto chain =
        Must(Chain::Resume(*model, options, 0, Must(StartChains(*model, options))[0]));
    std::vector<double> rows;
    while (chain->iterations() < options.warmup() + 1000) Must(chain->Advance({}, rows));
    const v1::ChainCheckpoint end = Must(ParseCheckpoint(chain->Checkpoint()));
    EXPECT_LT(end.plan().gradient_evaluations() + 4 * end.gradient_evaluations(), 4000);
  }
}

TEST(Emulator, SamplesACurvedPosterior) {
  const FitResult fit = Must(Fit(*ModelWithMean("u + exp(v)"), Seeded(1)));
  EXPECT_TRUE(fit.summary.ok()) << ProblemsOf(fit.summary);
  EXPECT_TRUE(IsEmulated(fit.chains[0].checkpoint));

  EXPECT_LT(fit.summary.nuts_transitions(), fit.summary.draws() / 5);
  const v1::ParameterSummary v = Named(fit.summary, "v"), mean = Named(fit.summary, "mean");
  EXPECT_NEAR(v.mean(), 0.5, 4 * v.mcse_mean());
  EXPECT_NEAR(v.sd(), 0.5, 4 * v.mcse_sd());
  EXPECT_NEAR(mean.sd(), 0.1, 4 * mean.mcse_sd());
}

TEST(Emulator, DoesNotHideAWallOfTheLikelihood) {
  const auto model = ModelWithMean(
      "u + exp(v)", "terms.wall = { kind = 'rows', log_density = 'if(v > 1, log(0), 0)' }");
  v1::FitOptions options;
  options.set_draws(1000);
  const v1::FitSummary summary = Must(Fit(*model, options)).summary;
  EXPECT_NE(ProblemsOf(summary).find("diverged"), std::string::npos) << ProblemsOf(summary);
}

TEST(Emulator, IsLeftOutOfANormalPosteriorAndOfPlainNuts) {
  const auto straight = ModelWithMean("u + v"), curved = ModelWithMean("u + exp(v)");
  v1::FitOptions options = Must(ResolveFitOptions(*straight, {}));
  EXPECT_FALSE(IsEmulated(Must(StartChains(*straight, options))[0]));
  options.set_stand_in(false);
  EXPECT_FALSE(IsEmulated(Must(StartChains(*curved, options))[0]));
}

TEST(Emulator, GivesTheSameBitsOnAnyThreadsAndAcrossRestarts) {
  const auto model = ModelWithMean("u + exp(v)");
  v1::FitOptions options = Must(ResolveFitOptions(*model, {}));
  options.set_warmup(5);
  ThreadPool pool(3);
  std::string checkpoint = Must(StartChains(*model, options, {.pool = &pool}))[1];
  const auto steady =
      Must(Chain::Resume(*model, options, 1, Must(StartChains(*model, options))[1]));
  std::vector<double> steady_rows, resumed_rows;
  while (steady->iterations() < 120) {
    const auto resumed = Must(Chain::Resume(*model, options, 1, checkpoint));
    Must(steady->Advance({}, steady_rows));
    Must(resumed->Advance({}, resumed_rows));
    checkpoint = resumed->Checkpoint();
  }
  EXPECT_TRUE(IsEmulated(checkpoint));
  EXPECT_EQ(steady_rows, resumed_rows);
  EXPECT_EQ(steady->Checkpoint(), checkpoint);

  v1::ChainCheckpoint stuck = Must(ParseCheckpoint(checkpoint));
  stuck.mutable_nuts()->set_emulator_refusals(21);
  const auto fallen = Must(Chain::Resume(*model, options, 1, stuck.SerializeAsString()));
  Must(fallen->Advance({}, resumed_rows));
  const v1::ChainCheckpoint after = Must(ParseCheckpoint(fallen->Checkpoint()));
  EXPECT_EQ(after.nuts().emulator_refusals(), 21);
  EXPECT_GT(after.gradient_evaluations(), stuck.gradient_evaluations());

  v1::ChainCheckpoint damaged = Must(ParseCheckpoint(checkpoint));
  damaged.mutable_plan()->mutable_emulator()->add_centre(0);
  ExpectError(Chain::Resume(*model, options, 1, damaged.SerializeAsString()),
              absl::StatusCode::kDataLoss, "emulator");
}

// Its bank is barely large enough, and its om and w lie along a curve.
TEST(Emulator, FitsPantheonInFewEvaluations) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto model = Built(LoadModelFile(SharedPath("models/pantheon_full.toml")));
  const v1::FitSummary summary = Must(Fit(*model, Seeded(1))).summary;
  EXPECT_TRUE(summary.ok()) << ProblemsOf(summary);
  EXPECT_LT(summary.gradient_evaluations() + summary.value_evaluations(), 15'000);
  EXPECT_NEAR(Named(summary, "om").mean(), 0.292, 0.15 * 0.076);
  EXPECT_NEAR(Named(summary, "om").sd(), 0.076, 0.0076);
  EXPECT_NEAR(Named(summary, "w").mean(), -1.05, 0.15 * 0.2);
}

}  // namespace
}  // namespace steelyard::testing
