// The bank audit and calibration, on a population whose right answers are known.

#include <cmath>

#include "core/analysis/calibrate/calibrate.h"
#include "core/analysis/checks/bank_audit.h"
#include "core/base/random.h"
#include "tests/model/models.h"

namespace steelyard::testing {
namespace {

// Nothing is lost to selection, so the posterior of `mean` is normal with sd 1 / sqrt(400).
std::string Population(int bank_rows) {
  return Cat(R"toml(
[tables.data]
simulate = 400
columns = ["x ~ normal(mean, 1)"]
[tables.bank]
simulate = )toml",
             bank_rows, R"toml(
columns = ["x ~ normal(mean, 1)", "mock = floor(row / 400)"]
[parameters]
mean = { prior = "uniform(-0.5, 0.5)", truth = 0 }
[terms.t]
kind = "unbinned"
data = "data"
bank = "bank"
log_density = "normal_lpdf(x, mean, 1)"
log_proposal = "normal_lpdf(x, 0, 1)"
)toml");
}

AuditResult AuditOf(int bank_rows, uint64_t seed) {
  Random random(seed, Purpose::kTest);
  std::vector<Values> draws(kAuditDraws);
  for (Values& draw : draws) draw = {random.Normal() / 20};
  return Must(AuditBank(*Must(TryModel(Population(bank_rows))), draws, seed));
}

// The bank's own mean is off by 1 / sqrt(n), which is sqrt(400 / n) of the posterior's sd.
TEST(Audit, MeasuresTheNoiseThatTheoryGives) {
  double squares = 0;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const AuditResult result = AuditOf(10'000, seed);
    EXPECT_TRUE(result.audit.ok());
    EXPECT_LT(std::abs(result.drift[0]), 0.05);
    squares += std::pow(result.noise[0], 2) / 8;
  }
  EXPECT_NEAR(std::sqrt(squares), 0.2, 0.04);
}

TEST(Audit, FailsASmallBankAndSaysWhatWouldPass) {
  const AuditResult small = AuditOf(300, 1);
  EXPECT_FALSE(small.audit.ok());
  EXPECT_THAT(small.problem,
              ::testing::ContainsRegex("moves mean by .*about [0-9]+ rows kept in table 'bank'"));
  EXPECT_TRUE(AuditOf(300 * small.audit.growth_needed(), 1).audit.ok());
}

// Theory gives these banks a noise of 0.4 and 0.63. One round's 15 splits would often cross 0.5.
TEST(Audit, KeepsItsVerdictNearTheLimit) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    EXPECT_TRUE(AuditOf(2500, seed).audit.ok()) << seed;
    EXPECT_FALSE(AuditOf(1000, seed).audit.ok()) << seed;
  }
}

TEST(Audit, IgnoresAParameterThatDoesNotMove) {
  const std::vector<Values> draws(kAuditDraws, {0.1});
  EXPECT_TRUE(Must(AuditBank(*Must(TryModel(Population(300))), draws, 1)).audit.ok());
}

absl::StatusOr<std::vector<v1::Trial>> TrialsOf(const std::string& toml,
                                                const v1::CalibrateOptions& options,
                                                const Files& files = {}) {
  const ModelInputs inputs = Must(LoadModelWithFiles(toml, files));
  std::vector<v1::Trial> trials;
  ThreadPool pool(2);
  const auto keep = [&](const v1::Trial& trial) {
    trials.push_back(trial);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(RunTrials(inputs.spec, inputs.tables, options, keep, {.pool = &pool}));
  return trials;
}

v1::CalibrateOptions Trials(int count) {
  v1::CalibrateOptions options;
  options.set_trials(count);
  return options;
}

TEST(Calibration, PassesARightModelAtAShiftedTruth) {
  v1::CalibrateOptions options = Trials(40);
  (*options.mutable_truth())["mean"] = 0.2;
  const v1::Calibration calibration =
      Must(SummarizeTrials(Must(TrialsOf(Population(8000), options))));
  EXPECT_TRUE(calibration.ok()) << calibration.DebugString();
  const v1::ParameterCalibration& mean = calibration.parameters(0);
  EXPECT_NEAR(mean.mean(), 0.2, 0.03);
  EXPECT_NEAR(mean.quoted_sd(), 0.05, 0.003);
  EXPECT_NEAR(mean.pull_width().value(), 1, 0.35);
}

TEST(Calibration, FailsAWrongModel) {
  const std::string wrong =
      Replaced(Population(8000), "x ~ normal(mean, 1)", "x ~ normal(mean + 0.1, 1)");
  const v1::Calibration calibration = Must(SummarizeTrials(Must(TrialsOf(wrong, Trials(12)))));
  EXPECT_FALSE(calibration.ok());
  EXPECT_THAT(calibration.problems(0), ::testing::HasSubstr("mean is biased by +"));
}

TEST(Calibration, GivesTheReasonOfEachFailedTrial) {
  const std::string wrong =
      Replaced(Population(8000), "normal_lpdf(x, 0, 1)", "normal_lpdf(x, 0, 2)");
  const std::vector<v1::Trial> trials = Must(TrialsOf(wrong, Trials(2)));
  for (const v1::Trial& trial : trials)
    EXPECT_THAT(trial.reason(), ::testing::HasSubstr("term 't' failed"));
  EXPECT_THAT(Must(SummarizeTrials(trials)).problems(0),
              ::testing::HasSubstr("In trial 1, term 't'"));
}

// Estimates that scatter by `width` of their error bars.
v1::Calibration CalibrationOfPulls(int count, double width) {
  Random random(1, Purpose::kTest);
  std::vector<v1::Trial> trials(count);
  for (int i = 0; i < count; ++i) {
    trials[i].set_number(i);
    trials[i].set_ok(true);
    v1::TrialEstimate& estimate = *trials[i].add_parameters();
    estimate.set_mean(width * random.Normal());
    estimate.set_sd(1);
    estimate.set_rank(std::erfc(estimate.mean() / std::sqrt(2)) / 2);
  }
  return Must(SummarizeTrials(trials));
}

TEST(Calibration, CautionsOfIntervalsThatAreTooWide) {
  EXPECT_TRUE(CalibrationOfPulls(100, 1).cautions().empty());
  const v1::Calibration wide = CalibrationOfPulls(100, 0.5);
  EXPECT_TRUE(wide.ok());
  EXPECT_THAT(wide.cautions(), ::testing::ElementsAre(::testing::HasSubstr("too wide")));
}

TEST(Calibration, DoesNotPassOnOneTrial) { EXPECT_FALSE(CalibrationOfPulls(1, 1).ok()); }

TEST(Calibration, ATrialDependsOnlyOnItsNumber) {
  v1::CalibrateOptions options = Trials(3);
  options.set_from_prior(true);
  const std::vector<v1::Trial> all = Must(TrialsOf(Population(4000), options));
  EXPECT_NE(all[0].parameters(0).truth(), all[1].parameters(0).truth());
  options.set_first_trial(2);
  options.set_trials(1);
  EXPECT_EQ(Must(TrialsOf(Population(4000), options))[0].DebugString(), all[2].DebugString());
}

TEST(Calibration, DrawsOnlyTruthsThatMeetTheConditions) {
  const std::string toml = "require = ['mean > 0.3']\n" + Population(4000);
  v1::CalibrateOptions options = Trials(4);
  ExpectBadInput(TrialsOf(toml, options), "the truths do not meet");
  options.set_from_prior(true);
  for (const v1::Trial& trial : Must(TrialsOf(toml, options)))
    EXPECT_GT(trial.parameters(0).truth(), 0.3);
}

TEST(Calibration, MeasuresAPeriodicParameterOnItsCircle) {
  const std::string toml = R"toml(
[tables.data]
simulate = 100
columns = ["t ~ uniform(0, 7)", "y ~ normal(sin(t + phase), 1)"]
[parameters]
phase = { prior = "uniform(0, 2 * pi)", periodic = true, truth = 0.01 }
[terms.t]
kind = "rows"
data = "data"
log_density = "normal_lpdf(y, sin(t + phase), 1)"
)toml";
  const v1::Calibration calibration = Must(SummarizeTrials(Must(TrialsOf(toml, Trials(20)))));
  EXPECT_TRUE(calibration.ok()) << calibration.DebugString();
  EXPECT_NEAR(calibration.parameters(0).pull_width().value(), 1, 0.5);
}

TEST(Calibration, TakesEachMockOfABankInTurn) {
  v1::CalibrateOptions options;
  options.set_split_bank_by("mock");
  const std::vector<v1::Trial> trials = Must(TrialsOf(Population(4000), options));
  ASSERT_EQ(trials.size(), 10);
  // A mock's estimate is its own mean less that of the others.
  const Values x =
      Must(KeptTable(Must(LoadModelText(Population(4000))).spec, "bank", {})).columns[0].numbers;
  for (size_t mock = 0; mock < trials.size(); ++mock) {
    double expected = 0;
    for (size_t i = 0; i < x.size(); ++i) expected += i / 400 == mock ? x[i] / 400 : -x[i] / 3600;
    EXPECT_NEAR(trials[mock].parameters(0).mean(), expected, 0.015);
  }
}

TEST(Calibration, RefusesDataThatItCannotDrawAgain) {
  const std::string real = Replaced(
      Population(100), "simulate = 400\ncolumns = [\"x ~ normal(mean, 1)\"]", "file = 'x.csv'");
  ExpectBadInput(TrialsOf(real, Trials(2), {{"x.csv", "x\n1\n"}}), "table 'data' is not simulated",
                 "split the bank by");
}

TEST(Calibration, RefusesATruthThatNoFitCouldFind) {
  v1::CalibrateOptions options = Trials(2);
  (*options.mutable_truth())["mean"] = 0.9;
  ExpectBadInput(TrialsOf(Population(100), options),
                 "the truth of 'mean', 0.9, is outside its prior");
}

TEST(Calibration, WithoutATruthStillComparesScatterAndErrors) {
  std::vector<v1::Trial> trials(30);
  for (int i = 0; i < 30; ++i) {
    trials[i].set_number(i);
    trials[i].set_ok(true);
    v1::TrialEstimate& estimate = *trials[i].add_parameters();
    estimate.set_truth(kNaN);
    estimate.set_mean(5 + 6 * (i % 2));
    estimate.set_sd(1);
  }
  EXPECT_THAT(Must(SummarizeTrials(trials)).problems(),
              ::testing::ElementsAre(::testing::HasSubstr("scatters 3.1 times")));
}

TEST(Calibration, SummarisesByTheTextbook) {
  std::vector<v1::Trial> trials(4);
  const Values ranks = {0.5, 0.9, 0.01, 0.3};
  for (int i = 0; i < 4; ++i) {
    trials[i].set_number(i);
    v1::TrialEstimate& estimate = *trials[i].add_parameters();
    estimate.set_mean(i);
    estimate.set_sd(2);
    estimate.set_rank(ranks[i]);
  }
  const v1::ParameterCalibration result = Must(SummarizeTrials(trials)).parameters(0);
  EXPECT_DOUBLE_EQ(result.bias().value(), 0.75);
  EXPECT_DOUBLE_EQ(result.pull_width().value(), std::sqrt(5.0 / 3) / 2);
  EXPECT_DOUBLE_EQ(result.coverage_68().value(), 0.5);
  EXPECT_DOUBLE_EQ(result.coverage_95().value(), 0.75);
  trials[1].set_number(0);
  ExpectBadInput(SummarizeTrials(trials), "trial 0 is there twice");
}

}  // namespace
}  // namespace steelyard::testing
