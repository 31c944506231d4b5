// Default fits, against answers from other samplers and from closed forms.
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/str_replace.h"
#include "core/analysis/optimize/optimize.h"
#include "core/base/random.h"
#include "tests/analysis/fits.h"

namespace steelyard::testing {
namespace {

struct Answer {
  std::string name;
  double mean;
  double sd;
};

ModelInputs SharedModel(const std::string& name) {
  return Must(LoadModelFile(SharedPath("models/" + name + ".toml")));
}

// Means within `reach` of the answer's sd, and sds within this share of it.
v1::FitSummary ExpectAnswers(const Model& model, const std::vector<Answer>& answers, double reach,
                             double sd_share, uint64_t seed = 0) {
  const v1::FitSummary summary = Must(Fit(model, Seeded(seed))).summary;
  for (const Answer& answer : answers) {
    const v1::ParameterSummary found = Named(summary, answer.name);
    EXPECT_NEAR(found.mean(), answer.mean, reach * answer.sd) << answer.name << ", seed " << seed;
    EXPECT_NEAR(found.sd() / answer.sd, 1, sd_share) << answer.name << ", seed " << seed;
  }
  return summary;
}

void ExpectPasses(const v1::FitSummary& summary) {
  EXPECT_TRUE(summary.ok()) << ProblemsOf(summary);
}

class ToySeed : public ::testing::TestWithParam<int> {};

TEST_P(ToySeed, UnbinnedFitFindsTheExactAnswerFromNoStart) {
  SKIP_WITHOUT_SHARED_DATA();
  ExpectPasses(ExpectAnswers(*Built(SharedModel("toy_unbinned")),
                             {{"om", 0.2944, 0.0055},
                              {"MB", -19.3024, 0.0037},
                              {"sigma_int", 0.0955, 0.0011},
                              {"mean_c", -0.0010, 0.0017},
                              {"sigma_c", 0.0974, 0.0012},
                              {"beta", 3.093, 0.017}},
                             0.5, 0.1, GetParam()));
}

INSTANTIATE_TEST_SUITE_P(Posterior, ToySeed, ::testing::Range(0, 10));

TEST(Posterior, ToyWithChi2IsAsPublished) {
  SKIP_WITHOUT_SHARED_DATA();
  ModelInputs inputs = SharedModel("toy_binned");
  inputs.spec.mutable_terms(0)->mutable_binned()->set_statistic(v1::BinnedTerm::CHI2);
  ExpectAnswers(*Built(inputs),
                {{"om", 0.288, 0.024},
                 {"MB", -19.306, 0.016},
                 {"sigma_int", 0.143, 0.008},
                 {"mean_c", 0.0043, 0.0028},
                 {"sigma_c", 0.1005, 0.0030},
                 {"beta", 3.03, 0.08}},
                0.2, 0.1);
}

TEST(Posterior, PantheonHubbleDiagram) {
  SKIP_WITHOUT_SHARED_DATA();
  ExpectPasses(
      ExpectAnswers(*Built(SharedModel("pantheon_hubble")), {{"om", 0.2854, 0.0125}}, 0.1, 0.06));
}

TEST(Posterior, PantheonColour) {
  SKIP_WITHOUT_SHARED_DATA();
  ExpectPasses(ExpectAnswers(
      *Built(SharedModel("pantheon_colour")),
      {{"peak", -0.088, 0.016}, {"blue", 0.022, 0.011}, {"red", 0.140, 0.015}}, 0.2, 0.1));
}

TEST(Posterior, PantheonForward) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto model = Built(SharedModel("pantheon_forward"));
  ExpectPasses(ExpectAnswers(*model, {{"om", 0.260, 0.017}, {"dM", 0.020, 0.008}}, 0.2, 0.1));
  const v1::Optimum mode = Must(Optimize(*model, {}));
  EXPECT_TRUE(mode.ok()) << ProblemsOf(mode);
  EXPECT_NEAR(Named(mode, "om").value(), 0.260, 5e-4);
  EXPECT_NEAR(Named(mode, "om").sd(), 0.017, 5e-4);
  EXPECT_NEAR(Named(mode, "dM").value(), 0.020, 5e-4);
}

TEST(Posterior, Feature) {
  SKIP_WITHOUT_SHARED_DATA();
  ExpectPasses(ExpectAnswers(*Built(SharedModel("feature")),
                             {{"offset", 0.085, 0.31},
                              {"amplitude", -1.048, 0.12},
                              {"location", 0.093, 0.043},
                              {"sigma", 0.652, 0.052},
                              {"gp_amplitude", 0.434, 0.30},
                              {"gp_scale", 2.86, 1.11},
                              {"gp_jitter", 0.035, 0.019}},
                             0.15, 0.2));
}

// The figures have as few as one digit.
TEST(Posterior, FeatureCountedFiftyTimes) {
  SKIP_WITHOUT_SHARED_DATA();
  ModelInputs inputs = SharedModel("feature");
  inputs.spec.mutable_terms(0)->set_weight(50);
  ExpectPasses(ExpectAnswers(*Built(inputs),
                             {{"offset", 0.047, 0.016},
                              {"amplitude", -1.052, 0.013},
                              {"location", 0.089, 0.005},
                              {"sigma", 0.650, 0.006},
                              {"gp_amplitude", 0.177, 0.010},
                              {"gp_scale", 2.161, 0.089},
                              {"gp_jitter", 0.028, 0.003}},
                             0.25, 0.2));
}

// The joint mode of this model is at spread = 0, where a chain would never leave.
TEST(Posterior, HierarchicalModelOfManyGroups) {
  Random random(6, Purpose::kTest);
  std::string csv = "group,y\n";
  for (int group = 0; group < 150; ++group) {
    const double effect = 2 + 0.5 * random.Normal();
    for (int row = 0; row < 7; ++row) csv += Cat(group, ",", effect + random.Normal(), "\n");
  }
  const auto model = Built(LoadModelWithFiles(R"toml(
    [tables]
    observed = "groups.csv"
    [parameters]
    mean = "normal(0, 5)"
    spread = "half_normal(2)"
    effect = { prior = "normal(mean, spread)", by = "group" }
    [terms.observed]
    kind = "rows"
    data = "observed"
    log_density = "normal_lpdf(y, effect[group], 1)"
  )toml",
                                              {{"groups.csv", csv}}));
  // A group's mean has variance v = 0.25 + 1/7, whence sds of sqrt(v / 150) and v / sqrt(75).
  ExpectPasses(ExpectAnswers(*model, {{"mean", 2, 0.051}, {"spread", 0.5, 0.045}}, 3, 0.2));
}

// The references give theta[j] = mu + tau z[j] of the eight schools, and not z.
void DeriveSchoolEffects(v1::ModelSpec& spec) {
  for (int school = 1; school <= 8; ++school) {
    v1::NamedFormula& effect = *spec.add_derived();
    effect.set_name(Cat("theta", school));
    effect.set_formula(Cat("mu + tau * z[", school, "]"));
  }
}

class Posteriordb : public ::testing::TestWithParam<std::string> {};

TEST_P(Posteriordb, MatchesTheReferenceDraws) {
  SKIP_WITHOUT_SHARED_DATA();
  ModelInputs inputs = Must(LoadModelFile(SourcePath("bench/posteriors/" + GetParam() + ".toml")));
  if (GetParam() == "eight_schools") DeriveSchoolEffects(inputs.spec);
  const v1::FitSummary summary = Must(Fit(*Built(inputs), {})).summary;
  ExpectPasses(summary);

  const auto references =
      nlohmann::json::parse(ReadFile(SharedPath("data/posteriordb/reference.json")));
  int compared = 0;
  for (const auto& posterior : references.items()) {
    if (posterior.key().find(GetParam()) == std::string::npos) continue;
    for (const auto& entry : posterior.value()["params"].items()) {
      const auto found = Named(summary, absl::StrReplaceAll(entry.key(), {{"[", ""}, {"]", ""}}));
      const nlohmann::json& known = entry.value();
      const double error = std::hypot(found.mcse_mean(), known["mcse_mean_iid"].get<double>());
      EXPECT_NEAR(found.mean(), known["mean"].get<double>(), 4 * error) << entry.key();
      EXPECT_NEAR(found.sd() / known["sd"].get<double>(), 1, 0.1) << entry.key();
      ++compared;
    }
  }
  EXPECT_GE(compared, 3);
}

INSTANTIATE_TEST_SUITE_P(Posterior, Posteriordb,
                         ::testing::Values("gp_regr", "eight_schools", "kidiq", "earnings", "sblrc",
                                           "kilpisjarvi", "gauss_mix", "diamonds"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace steelyard::testing
