// Published figures, and figures from NumPy, JAX, NumPyro and Stan.
#include <array>

#include "core/analysis/fit/fit.h"
#include "core/analysis/optimize/optimize.h"
#include "tests/terms/gaussian/models.h"

namespace steelyard::testing {
namespace {

TEST(Feature, LikelihoodAndGradient) {
  const ModelPointer model = FeatureModel();
  EXPECT_EQ(model->info().terms(0).solver(), "dense Cholesky");
  EXPECT_NEAR(model->LogLikelihood(FeaturePoint(), {}), 43.8154311307, 1e-9);
  EXPECT_THAT(GradientAt(*model, FeaturePoint()),
              AllNear({2.41884733, 0.72140280, 0.59253551, -2.69731237, -1.32658588, -1.58452484,
                       0.00182435},
                      1e-8));
}

TEST(Feature, MaximumLikelihood) {
  v1::OptimizeOptions options;
  options.set_objective(v1::OptimizeOptions::ML);
  const v1::Optimum optimum = Must(Optimize(*FeatureModel(), options));
  EXPECT_TRUE(optimum.converged());
  EXPECT_NEAR(optimum.log_likelihood(), 45.51821554, 1e-7);
  std::vector<double> values;
  for (const auto& parameter : optimum.parameters()) values.push_back(parameter.value());
  EXPECT_THAT(
      values,
      AllNear({0.046752, -1.051931, 0.088661, 0.649758, 0.174504, 2.154498, 0.028123}, 1e-5));
}

v1::FitSummary Summary(const Model& model, int draws) {
  v1::FitOptions options;
  options.set_draws(draws);
  options.set_seed(1);
  return Must(Fit(model, options)).summary;
}

// A figure, and half a unit of its last digit.
struct Rounded {
  double value;
  double rounding = 0.0005;
};

void ExpectMoments(const v1::FitSummary& summary, const std::vector<Rounded>& means,
                   const std::vector<Rounded>& sds) {
  for (size_t i = 0; i < means.size(); ++i) {
    const v1::ParameterSummary& found = summary.parameters(i);
    EXPECT_NEAR(found.mean(), means[i].value, means[i].rounding + 4 * found.mcse_mean())
        << found.name();
    EXPECT_NEAR(found.sd(), sds[i].value, sds[i].rounding + 4 * found.mcse_sd()) << found.name();
    EXPECT_GT(found.ess_bulk(), 1500) << found.name();
  }
}

TEST(Feature, Posterior) {
  const v1::FitSummary summary = Summary(*FeatureModel(), 3000);
  EXPECT_TRUE(summary.ok()) << summary.DebugString();
  ExpectMoments(
      summary, {{0.085}, {-1.048}, {0.093}, {0.652}, {0.434}, {2.86, 0.005}, {0.035}},
      {{0.31, 0.005}, {0.12, 0.005}, {0.043}, {0.052}, {0.30, 0.005}, {1.11, 0.005}, {0.019}});
  const std::vector medians = {0.063, -1.031, 0.093, 0.648, 0.337, 2.70, 0.035};
  for (size_t i = 0; i < medians.size(); ++i) {
    EXPECT_NEAR(summary.parameters(i).median(), medians[i],
                0.0005 + 0.07 * summary.parameters(i).sd());
  }
}

TEST(Feature, DataCountedFiftyTimesGiveThePublishedTable) {
  ExpectMoments(Summary(*FeatureModel(50), 1000),
                {{0.047}, {-1.052}, {0.089}, {0.650}, {0.177}, {2.161}, {0.028}},
                {{0.016}, {0.013}, {0.005}, {0.006}, {0.010}, {0.089}, {0.003}});
}

TEST(MaunaLoa, MatchesGeorge) {
  SKIP_WITHOUT_SHARED_DATA();
  const ModelPointer model = Must(BuildFrom(LoadModelText(R"toml(
    [tables]
    air = "co2_george_subset.csv"
    [terms.air]
    kind = "gaussian"
    data = "air"
    x = ["t"]
    y = "co2"
    mean = "335.7135983263598"
    variance = "0.19^2"
    kernel = """66^2 * exp_squared(67) + 2.4^2 * exp_squared(90) * periodic(1, 2 / 1.3^2)
                + 0.66^2 * rational_quadratic(1.2, 0.78) + 0.18^2 * exp_squared(1.6)"""
  )toml",
                                                          SharedPath("data/gp"))));
  EXPECT_NEAR(model->LogLikelihood({}, {}), -608.938634, 1e-6);
  EXPECT_EQ(model->info().terms(0).solver(), "dense Cholesky, factored once");
}

TEST(Kepler, MatchesCelerite) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto star = [](const std::string& kernel) {
    return Sketch{.term = KernelOfT("0.2^2 * " + kernel, "yerr^2 + 0.05^2"),
                  .data = ReadFile(SharedPath("data/gp/kepler_kic1430163.csv")),
                  .parameters = {"period", "q"}};
  };
  const ModelPointer model = Must(star("sho(period, q)").Build());
  EXPECT_EQ(model->info().terms(0).solver(), "linear time, 2 states");
  EXPECT_NEAR(model->LogLikelihood({{3.8, 2}}, {}), 8939.716596, 1e-6);
  EXPECT_THAT(GradientAt(*model, {3.8, 2}), AllNear({-655.015293, -325.446323}, 1e-6));
  EXPECT_NEAR(model->LogLikelihood({{3.8, 0.3}}, {}), 9292.079216, 1e-6);
  EXPECT_NEAR(star("matern32(1)").At({0, 0}), 9425.429239, 1e-6);
  EXPECT_NEAR(star("rotation(period, q, 1, 0.5)").At({3.8, 1}), 9615.289707, 1e-6);
}

TEST(Pantheon, FortyBinsWithTheirCovariance) {
  SKIP_WITHOUT_SHARED_DATA();
  const ModelPointer model = Must(BuildFrom(LoadModelText(R"toml(
    [tables]
    bins = "lcparam_DS17f.txt"
    systematics = { matrix = "sys_DS17f.txt" }
    [parameters]
    om = "uniform(0.05, 0.65)"
    M = "uniform(-20, -18)"
    [terms.hubble]
    kind = "gaussian"
    data = "bins"
    y = "mb"
    mean = "M + distmod(zcmb, om, zhel = zhel)"
    variance = "dmb^2"
    covariance = "systematics"
  )toml",
                                                          SharedPath("data/pantheon"))));
  EXPECT_EQ(model->info().terms(0).solver(), "dense Cholesky, factored once");
  ExpectMoments(Summary(*model, 2000), {{0.2974, 0.00005}}, {{0.0218, 0.00005}});

  // A sum over a grid pins down the fourth decimal.
  std::array<double, 3> moments{};
  for (int i = 0; i < 40; ++i) {
    for (int j = 0; j < 40; ++j) {
      const double om = 0.12 + 0.01 * i;
      const double density = std::exp(model->LogLikelihood({{om, -19.45 + 0.005 * j}}, {}));
      for (size_t power = 0; power < 3; ++power) moments[power] += density * std::pow(om, power);
    }
  }
  const double mean = moments[1] / moments[0];
  EXPECT_NEAR(mean, 0.2974, 0.00005);
  EXPECT_NEAR(std::sqrt(moments[2] / moments[0] - mean * mean), 0.0218, 0.00005);

  // Residuals of 0 have a chi2 of 0.
  v1::ModelSpec exact = model->spec();
  exact.mutable_terms(0)->mutable_gaussian()->set_mean("mb");
  const double at_zero = Must(BuildModel(exact, model->tables()))->LogLikelihood({{0.3, -19}}, {});
  EXPECT_NEAR(2 * (at_zero - Must(Optimize(*model, {})).log_likelihood()), 39.30, 0.005);
}

}  // namespace
}  // namespace steelyard::testing
