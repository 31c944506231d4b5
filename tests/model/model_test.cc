#include <cmath>
#include <numeric>

#include "tests/model/models.h"

namespace steelyard::testing {
namespace {

using ::testing::ElementsAre;

const char* const kGroups = R"toml([tables]
data = "data.csv"
[parameters]
tau = "half_normal(1)"
offset = { prior = "normal(0, tau)", by = "survey" }
noise = 0.5
[derived]
gap = "offset[SDSS] - offset['PS1']"
twice = "2 * gap"
[terms.t]
kind = "rows"
data = "data"
log_density = "normal_lpdf(y, offset[survey], noise)"
)toml";
const Files kGroupFiles = {{"data.csv", "survey,y,unread\nSDSS,1,\nPS1,2,x\nSDSS,3,\n"}};

std::vector<std::string> NamesOf(const Model& model) {
  std::vector<std::string> names;
  for (const auto& parameter : model.info().parameters()) names.push_back(parameter.name());
  return names;
}

std::shared_ptr<const Model> WithPrior(const std::string& prior) {
  return Must(TryModel("[parameters]\nx = " + prior));
}

TEST(Model, ByMakesAParameterForEachLevel) {
  const auto model = Must(TryModel(kGroups, kGroupFiles));
  EXPECT_THAT(NamesOf(*model), ElementsAre("tau", "offset[PS1]", "offset[SDSS]"));
  const Values point = {0.7, 2, 1.5};
  EXPECT_NEAR(model->LogLikelihood(point, {}),
              -2 * (0.25 + 2.25) - 3 * std::log(0.5 * std::sqrt(2 * M_PI)), 1e-13);
  ExpectRightGradient(*model, point);
  ExpectGradientOf(
      [&](const Values& at, std::span<double> gradient) {
        return model->parameters().LogPrior(at, gradient);
      },
      point);
  Values derived(2);
  model->Derive(point, derived);
  EXPECT_THAT(derived, ElementsAre(-0.5, -1));

  // Each member's quantile scales with that of tau.
  Values drawn(3);
  model->parameters().FromUnitCube(Values{0.6826894921370859, 0.9772498680518208, 0.5}, drawn);
  EXPECT_THAT(drawn, ::testing::Pointwise(::testing::DoubleNear(1e-12), Values{1, 2, 0}));
}

TEST(Model, HundredsOfLevelsHaveRightGradients) {
  const auto model = Must(TryModel(Replaced(
      Replaced(kGroups, "\"data.csv\"",
               "{ simulate = 3000, columns = ['survey = floor(row / 10)', 'y ~ normal(0, 1)'] }"),
      "offset[SDSS] - offset['PS1']", "offset[299]")));
  ASSERT_EQ(model->parameters().size(), 301);
  EXPECT_EQ(NamesOf(*model)[11], "offset[10]");
  ExpectRightGradient(*model, Values(301, 0.3));
}

TEST(Model, ParametersCanBeFixedByName) {
  ModelInputs inputs = Must(LoadModelWithFiles(kGroups, kGroupFiles));
  const double expected = ModelOf(inputs)->LogLikelihood(Values{1, 2, 1.5}, {});
  (*inputs.spec.mutable_fixed())["offset[PS1]"] = 2;
  EXPECT_THAT(NamesOf(*ModelOf(inputs)), ElementsAre("tau", "offset[SDSS]"));
  EXPECT_DOUBLE_EQ(ModelOf(inputs)->LogLikelihood(Values{1, 1.5}, {}), expected);
  for (const char* name : {"tua", "offset[DES]"}) {
    ModelInputs wrong = inputs;
    (*wrong.spec.mutable_fixed())[name] = 1;
    ExpectBadInput(BuildModel(wrong.spec, wrong.tables), "no parameter", name);
  }
}

TEST(Model, ABadCellMattersOnlyInAKeptRowThatIsRead) {
  const Files files = {{"data.csv", "survey,y\nSDSS,1\nPS1,\nPS1,2.x\nPS1,4\n"}};
  ExpectBadInput(TryModel(kGroups, files), "model.toml:13: terms.t.log_density", "data.csv:3",
                 "column 'y' is empty");
  const auto cut = [&](const std::string& where) {
    return TryModel(
        Replaced(kGroups, "\"data.csv\"", Cat("{ file = 'data.csv', where = \"", where, "\" }")),
        files);
  };
  ExpectBadInput(cut("y != ''"), "data.csv:4", "holds '2.x'");
  EXPECT_EQ(Must(cut("isfinite(y)"))->info().tables(0).rows_cut(), 2);
  ExpectBadInput(cut("y > tau"), "tables.data.where", "'tau' is free");
}

TEST(Model, WeightsMultiplyAndTermsAdd) {
  const auto model =
      Must(TryModel("[parameters]\nx = 'flat()'\n[terms.a]\nkind = 'rows'\nlog_density = "
                    "'x^2'\nweight = 3\n[terms.b]\nkind = 'rows'\nlog_density = 'log(x)'"));
  Values gradient(1);
  EXPECT_DOUBLE_EQ(model->LogLikelihood(Values{2}, gradient), 12 + std::log(2));
  EXPECT_DOUBLE_EQ(gradient[0], 12.5);
  EXPECT_EQ(model->LogLikelihood(Values{-2}, gradient), -kInfinity);
  EXPECT_EQ(gradient[0], 0);
  EXPECT_THAT(model->Explain(Values{-2}), ::testing::HasSubstr("term 'b'"));
}

TEST(Priors, AreNormalisedAfterTruncation) {
  for (const char* prior :
       {"{ prior = 'normal(1, 2)', min = 0, max = 1.5 }", "{ prior = 'normal(0, 1)', min = 5 }",
        "{ prior = 'student_t(3, 0, 10)', min = 0 }", "{ prior = 'gamma(2, 3)', max = 1 }",
        "{ prior = 'cauchy(0, 1)', max = -1 }", "{ prior = 'flat()', min = 1, max = 4 }",
        "'log_uniform(0.1, 9)'", "'beta(0.5, 2)'"}) {
    SCOPED_TRACE(prior);
    const auto model = WithPrior(prior);
    const Parameters& parameters = model->parameters();
    Values median(1);
    parameters.FromUnitCube(Values{0.5}, median);
    const auto density = [&](const Values& free, std::span<double> gradient) {
      Values point(1);
      const double log_jacobian = parameters.Constrain(free, point);
      const double value = parameters.LogPrior(point, gradient) + log_jacobian;
      if (!gradient.empty()) parameters.PullBack(free, gradient, true);
      return value;
    };
    Values middle(1);
    parameters.Unconstrain(median, middle);
    // Simpson's rule, from the median out to either side.
    for (const double step : {-0.01, 0.01}) {
      double mass = 0;
      for (int i = 0; i < 4000; ++i)
        mass += std::exp(density({middle[0] + i * step}, {})) * (i == 0 ? 1 : 2 + 2 * (i % 2)) *
                0.01 / 3;
      EXPECT_NEAR(mass, 0.5, 1e-6);
    }
    ExpectGradientOf(density, {middle[0] + 0.4});
  }
  EXPECT_EQ(WithPrior("'uniform(0, 1)'")->parameters().LogPrior(Values{1.5}, {}), -kInfinity);
  EXPECT_FALSE(WithPrior("{ prior = 'flat()', min = 0 }")->parameters().has_proper_prior(0));
}

TEST(Priors, NonsenseIsRefusedByName) {
  const auto with = [](const std::string& lines) { return TryModel("[parameters]\n" + lines); };
  ExpectBadInput(with("x = 'normal(0, -1)'"), "model.toml:2: parameters.x", "make no sense");
  ExpectBadInput(with("x = 'uniform(2, 1)'"), "make no sense");
  ExpectBadInput(with("x = 'nromal(0, 1)'"), "did you mean 'normal'?");
  ExpectBadInput(with("x = 'normal(0)'"), "normal(mean, sd) is missing 'sd'");
  ExpectBadInput(with("x = 'poisson(3)'"), "continuous");
  ExpectBadInput(with("x = { prior = 'uniform(0, 1)', min = 2 }"), "nothing is left");
  ExpectBadInput(with("x = { prior = 'uniform(0, 1)', start = 2 }"), "parameters.x.start",
                 "outside the prior");
  ExpectBadInput(with("x = 'normal(y, 1)'\ny = 'flat()'"), "'y' must come earlier");
  ExpectBadInput(with("x = 1\n[define]\nx = '2'"), "already has a meaning");
  ExpectBadInput(with("draw = 1"), "files of chains");
  EXPECT_TRUE(with("beta = 'gamma(1, 1)'\ngamma = 'beta(beta, 1)'").ok());
}

Table Simulated(const std::string& name, int rows, const std::string& columns,
                const Execution& execution = {}) {
  const ModelInputs inputs =
      Must(LoadModelText(Cat("[parameters]\nm = { prior = 'flat()', truth = 3 }\n[tables.", name,
                             "]\nsimulate = ", rows, "\ncolumns = ", columns)));
  return Must(KeptTable(inputs.spec, name, {}, execution));
}

TEST(Simulation, DrawsFromTheTruthsAndCuts) {
  const Table table = Simulated(
      "t", 100'000,
      "['x ~ normal(m, 2)', 'k ~ poisson(exp(x / 10))', 'i = row']\nwhere = 'row >= 20000'");
  ASSERT_THAT(table.names(), ElementsAre("x", "k", "i"));
  const auto mean = [&](size_t column) {
    return std::reduce(table.columns[column].numbers.begin(), table.columns[column].numbers.end()) /
           table.rows();
  };
  EXPECT_NEAR(mean(0), 3, 4 * 2 / std::sqrt(80'000));
  EXPECT_NEAR(mean(1), std::exp(0.3 + 0.02), 4 * 1.25 / std::sqrt(80'000));
  EXPECT_EQ(mean(2), 59'999.5);
}

TEST(Simulation, AColumnDependsOnlyOnItsNamesSeedAndRow) {
  ThreadPool pool(3);
  const Values x = Simulated("t", 20'000, "['x ~ normal(0, 1)']").columns[0].numbers;
  const Values longer =
      Simulated("t", 50'000, "['w ~ uniform(0, 1)', 'x ~ normal(0, 1)']", {.pool = &pool})
          .columns[1]
          .numbers;
  EXPECT_TRUE(std::equal(x.begin(), x.end(), longer.begin()));
  EXPECT_NE(Simulated("other", 1, "['x ~ normal(0, 1)']").columns[0].numbers[0], x[0]);
  EXPECT_NE(Simulated("t", 1, "['x ~ normal(0, 1)']\nseed = 1").columns[0].numbers[0], x[0]);
}

TEST(Simulation, NonsenseIsRefusedByName) {
  const auto with = [](const std::string& columns, const std::string& rows = "9") {
    return TryModel(
        Cat("[parameters]\nm = 'flat()'\n[tables.t]\nsimulate = ", rows, "\ncolumns = ", columns));
  };
  ExpectBadInput(with("['x ~ normal(m, 1)']"), "tables.t.columns[0]", "'m' needs a `truth`");
  ExpectBadInput(with("['x ~ normal(0, 5 - row)']"), "make no sense at row = 5");
  ExpectBadInput(with("['x = 1', 'x = 2']"), "already a column 'x'");
  ExpectBadInput(with("['x = y', 'y = 2']"), "unknown name 'y'");
  ExpectBadInput(with("['normal(0, 1)']"), "expected `name ~ distribution`");
  ExpectBadInput(with("['x ~ flat()']"), "cannot be drawn from");
  ExpectError(with("['x = 1']", "900_000_000"), absl::StatusCode::kResourceExhausted, "14.4 GB");
}

}  // namespace
}  // namespace steelyard::testing
