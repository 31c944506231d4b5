#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <cmath>
#include <numeric>

#include "core/analysis/predict/predict.h"
#include "core/terms/bank/binning.h"
#include "tests/formula/workbench.h"
#include "tests/model/models.h"

namespace steelyard::testing {
namespace {

const std::vector<std::string> kStatistics = {"effective", "poisson", "barlow_beeston", "chi2"};

// Two surveys with data, and a third without. The term's last lines are left to each test.
std::string TwoSurveys(const std::string& rest, int bank_rows = 30'000) {
  return Cat(R"toml(
[tables.data]
simulate = 600
columns = ["survey ~ bernoulli(0.3)", "x ~ normal(0.2, 0.8)", "y ~ normal(x, 0.3)"]
[tables.bank]
simulate = )toml",
             bank_rows, R"toml(
columns = ["survey ~ poisson(1)", "x ~ normal(0, 1.3)", "y ~ normal(x, 0.3)"]
where = "survey < 3"
[parameters]
mean = "normal(0, 1)"
sd = "uniform(0.01, 2)"
[terms.t]
data = "data"
bank = "bank"
log_density = "normal_lpdf(x, mean, sd)"
log_proposal = "normal_lpdf(x, 0, 1.3) + 4"
strata = [{ on = "survey" }]
)toml",
             rest);
}

std::string Binned(const std::string& statistic, const std::string& normalize) {
  return Cat("kind = 'binned'\naxes = [{ on = 'y', min = -2, max = 2, bins = 40 }]\nstatistic = '",
             statistic, "'\nnormalize = '", normalize, "'");
}

double LogNormal(double x, double mean, double sd) {
  return -0.5 * std::pow((x - mean) / sd, 2) - std::log(sd * std::sqrt(2 * M_PI));
}

double OfOneBin(const std::string& statistic, double k, double n, double mu, double s2) {
  const auto poisson = [&](double mean) {
    return (k > 0 ? k * std::log(mean) : 0) - mean - std::lgamma(k + 1);
  };
  if (statistic == "poisson") return poisson(mu);
  if (statistic == "chi2")
    return k >= 4 && n >= 4 ? -std::pow(mu - k, 2) / (2 * (k + mu * mu / n)) : 0;
  if (statistic == "effective") {
    const double a = mu * mu / s2 + 1;
    const double b = mu / s2;
    return a * std::log(b) - (k + a) * std::log1p(b) + std::lgamma(k + a) - std::lgamma(a) -
           std::lgamma(k + 1);
  }
  const double v = s2 / (mu * mu);
  const double scale = (1 - mu * v + std::sqrt(std::pow(1 - mu * v, 2) + 4 * k * v)) / 2;
  return poisson(scale * mu) - std::pow(scale - 1, 2) / (2 * v);
}

// TwoSurveys, by the definitions and with plain loops. An empty statistic is the unbinned term.
double ByDefinition(const ModelInputs& inputs, const std::string& statistic, bool normalize,
                    const Values& point) {
  struct Sums {
    double k = 0, n = 0, w = 0, w2 = 0;
  };
  std::map<double, std::map<int, Sums>> strata;
  double value = 0;
  for (const std::string name : {"data", "bank"}) {
    const Table table = Must(KeptTable(inputs.spec, name, inputs.tables));
    for (size_t i = 0; i < table.rows(); ++i) {
      const auto [survey, x, y] = std::array{
          table.columns[0].numbers[i], table.columns[1].numbers[i], table.columns[2].numbers[i]};
      if (!statistic.empty() && std::abs(y) > 2) continue;
      Sums& bin = strata[survey][statistic.empty() ? 0 : static_cast<int>((y + 2) * 10)];
      const double w = std::exp(LogNormal(x, point[0], point[1]) - LogNormal(x, 0, 1.3) - 4);
      bin = name == "data" ? Sums{bin.k + 1} : Sums{bin.k, bin.n + 1, bin.w + w, bin.w2 + w * w};
      if (statistic.empty() && name == "data") value += LogNormal(x, point[0], point[1]);
    }
  }
  for (const auto& [survey, bins] : strata) {
    Sums all;
    for (const auto& [place, bin] : bins) all = {all.k + bin.k, all.n + bin.n, all.w + bin.w};
    if (statistic.empty()) value -= all.k * std::log(all.w / all.n);
    if (statistic.empty() || (normalize && all.k == 0)) continue;
    const double f = normalize ? all.k / all.w : 1;
    for (const auto& [place, bin] : bins)
      value += OfOneBin(statistic, bin.k, bin.n, f * bin.w, f * f * bin.w2);
  }
  return value;
}

TEST(Bank, EveryStatisticFollowsItsDefinition) {
  const Values point = {0.1, 0.9};
  const auto check = [&](const std::string& rest, const std::string& statistic, bool normalize) {
    SCOPED_TRACE(rest);
    const ModelInputs inputs = Must(LoadModelText(TwoSurveys(rest)));
    const double expected = ByDefinition(inputs, statistic, normalize, point);
    OnEveryTarget([&] {
      const auto model = ModelOf(inputs);
      EXPECT_NEAR(model->LogLikelihood(point, {}), expected, 1e-11 * std::abs(expected));
      ExpectRightGradient(*model, point);
    });
  };
  check("kind = 'unbinned'", "", true);
  for (const std::string& statistic : kStatistics) {
    check(Binned(statistic, "data"), statistic, true);
    check(Binned(statistic, "none"), statistic, false);
  }
}

// The shifts take the plain weights to the ends of their range and past them.
TEST(Bank, TheScaleOfTheWeightsDoesNotMatter) {
  std::vector<std::string> terms = {"kind = 'unbinned'"};
  for (const std::string& statistic : kStatistics) terms.push_back(Binned(statistic, "data"));
  for (const std::string& term : terms) {
    const auto at = [&](int shift, Values& gradient) {
      const std::string text =
          Replaced(TwoSurveys(term, 3000), "sd)\"", Cat("sd) + ", shift, "\""));
      return Must(TryModel(text))->LogLikelihood(Values{0.1, 0.2}, gradient);
    };
    Values expected_gradient(2);
    const double expected = at(0, expected_gradient);
    for (const int shift : {-2000, -340, -280, -200, -150, 190, 215, 400, 2000}) {
      SCOPED_TRACE(Cat(term, " shifted by ", shift));
      Values gradient(2);
      EXPECT_NEAR(at(shift, gradient), expected, 1e-11 * std::abs(expected));
      for (size_t i = 0; i < gradient.size(); ++i)
        EXPECT_NEAR(gradient[i], expected_gradient[i], 1e-9 * std::abs(expected_gradient[i]));
    }
  }
}

const char* const kOneAxis = R"toml(
[tables]
data = "data.csv"
bank = "bank.csv"
[parameters]
a = "flat()"
[terms.t]
kind = "binned"
data = "data"
bank = "bank"
log_density = "a * log(w)"
log_proposal = "0"
statistic = "poisson"
normalize = "none"
axes = [{ on = "x", edges = [0, 1, 2] }]
)toml";

TEST(Bank, OneBinHasItsKnownValues) {
  const Files files = {{"data.csv", "x\n0\n0\n0\n0\n0\n0\n0\n"},
                       {"bank.csv", "x,w\n0,0.5\n0,1\n0,1.5\n0,2\n"}};
  for (const auto& [statistic, expected] : {std::pair("poisson", -2.2590959740),
                                            {"effective", -2.4037328678},
                                            {"barlow_beeston", -2.0478054403}}) {
    EXPECT_NEAR(Must(TryModel(Replaced(kOneAxis, "poisson", statistic), files))
                    ->LogLikelihood(Values{1}, {}),
                expected, 1e-10);
  }
}

TEST(Bank, NoBinIsLostToUnderflow) {
  const Files files = {{"data.csv", "x\n0\n1\n"}, {"bank.csv", "x,w\n0,1\n1,1e-300\n1,1e-301\n"}};
  Values gradient(1);
  const double value = Must(TryModel(kOneAxis, files))->LogLikelihood(Values{50}, gradient);
  EXPECT_NEAR(value, 50 * std::log(1e-300) - 1, 1e-9);
  EXPECT_NEAR(gradient[0], std::log(1e-300), 1e-9);
}

// With one bank row, v = 1. As mu grows, B mu tends to k and the penalty to 1 / 2.
TEST(Bank, StatisticsHoldAtHugeCounts) {
  const Files files = {{"data.csv", "x\n0\n0\n0\n"}, {"bank.csv", "x,w\n0,10\n1,10\n"}};
  const auto model = Must(TryModel(Replaced(kOneAxis, "poisson", "barlow_beeston"), files));
  const auto chi2 = Must(
      TryModel(Replaced(kOneAxis, "poisson", "chi2"),
               {{"data.csv", "x\n0\n0\n0\n0\n"}, {"bank.csv", "x,w\n0,10\n0,10\n0,10\n0,10\n"}}));
  for (const double digits : {20, 99, 101, 160, 300, 1000}) {
    Values gradient(1);
    EXPECT_NEAR(model->LogLikelihood(Values{digits}, gradient),
                3 * std::log(3) - 3 - std::log(6) - 0.5 - 0.5, 1e-11)
        << digits;
    EXPECT_NEAR(gradient[0], 0, 1e-11) << digits;
    EXPECT_NEAR(chi2->LogLikelihood(Values{digits}, gradient), -2, 1e-11) << digits;
    EXPECT_NEAR(gradient[0], 0, 1e-11) << digits;
  }
}

TEST(Bank, WeightsMayClimbAnyAmountDownALongBin) {
  const std::string text =
      Replaced(Replaced(kOneAxis, "\"bank.csv\"",
                        "{ simulate = 100_000, columns = ['x = 0', 'w = row - 99999'] }"),
               "log(w)", "w");
  OnEveryTarget([&] {
    const auto model = Must(TryModel(text, {{"data.csv", "x\n0\n"}}));
    for (const double slope : {0.01, 1.5, 4.0, 30.0, 1e17}) {
      const double total = -1 / std::expm1(-slope);
      EXPECT_NEAR(model->LogLikelihood(Values{slope}, {}), std::log(total) - total, 1e-10) << slope;
    }
  });
}

TEST(Bank, ABinWithoutWeightMattersOnlyIfItHasData) {
  for (const std::string statistic : {"poisson", "effective", "barlow_beeston"}) {
    const std::string toml = Replaced(kOneAxis, "poisson", statistic);
    const auto alone = Must(TryModel(toml, {{"data.csv", "x\n0\n"}, {"bank.csv", "x,w\n0,2\n"}}));
    const auto empty =
        Must(TryModel(toml, {{"data.csv", "x\n0\n"}, {"bank.csv", "x,w\n0,2\n1,0\n"}}));
    EXPECT_EQ(empty->LogLikelihood(Values{1}, {}), alone->LogLikelihood(Values{1}, {}));
    ExpectRightGradient(*empty, {1});
    const auto seen =
        Must(TryModel(toml, {{"data.csv", "x\n1\n"}, {"bank.csv", "x,w\n0,2\n1,0\n"}}));
    EXPECT_EQ(seen->LogLikelihood(Values{1}, {}), -kInfinity);
    EXPECT_THAT(
        seen->Explain(Values{1}),
        ::testing::HasSubstr("no bank row has any weight for the 1 data of 'x' from 1 to 2"));
  }
}

TEST(Bank, AnUndefinedWeightIsNamed) {
  OnEveryTarget([] {
    const auto model =
        Must(TryModel(kOneAxis, {{"data.csv", "x\n0\n"}, {"bank.csv", "x,w\n0,2\n1,3\n1,-1\n"}}));
    Values gradient = {7};
    EXPECT_EQ(model->LogLikelihood(Values{1}, gradient), -kInfinity);
    EXPECT_EQ(gradient[0], 0);
    EXPECT_THAT(model->Explain(Values{1}),
                ::testing::HasSubstr("nan for table 'bank', bank.csv:4"));
  });
}

TEST(Bank, EdgesAreNumPys) {
  // 0.1 * 3 rounds up, so 0.3 belongs to the bin below.
  const Values edges = EvenEdges(0, 1, 10);
  EXPECT_EQ(FindBin(edges, 0.3), 2);
  EXPECT_EQ(FindBin(edges, 0.5), 5);
  EXPECT_EQ(FindBin(edges, 0), 0);
  EXPECT_EQ(FindBin(edges, 1), 9);
  EXPECT_EQ(FindBin(edges, std::nextafter(1, 2)), kNoGroup);
}

TEST(Bank, BadInputIsRefusedByName) {
  const Files files = {{"data.csv", "x\n0\n1\n"}, {"bank.csv", "x,w\n0,2\n1,3\n"}};
  const auto with = [&](const std::string& from, const std::string& to) {
    return TryModel(Replaced(kOneAxis, from, to), files);
  };
  ExpectBadInput(with("on = \"x\"", "on = \"x - a\""), "model.toml:15: terms.t.axes[0].on",
                 "an axis may not depend on a parameter", "x - a\n      ^");
  ExpectBadInput(with("[0, 1, 2]", "[0, 2, 1]"), "each above the one before");
  ExpectBadInput(with("[0, 1, 2]", "[5, 6]"), "none of the 2 data lie inside");
  ExpectBadInput(with("on = \"x\"", "on = \"sqrt(x - 1)\""), "undefined", "data.csv:2");
  ExpectBadInput(with("\"0\"", "\"log(x)\""), "log_proposal: is -inf", "bank.csv:2");
  ExpectBadInput(with("bank = \"bank\"", "bank = \"bnak\""), "did you mean 'bank'?");
  ExpectBadInput(with("poisson", "chi2"), "at least 4 data");
  ExpectBadInput(TryModel(kOneAxis, {{"data.csv", "x\n0\n1\n"}, {"bank.csv", "x,w\n0,2\n"}}),
                 "1 data (50.0%) lie in 1 bins with no bank row", "1 at 'x' from 1 to 2");
}

TEST(Bank, GivesTheSameBitsOnAnyThreads) {
  for (const std::string& rest : {std::string("kind = 'unbinned'"), Binned("effective", "data")}) {
    const auto model = Must(TryModel(TwoSurveys(rest, 200'000)));
    Values alone(2);
    const double value = model->LogLikelihood(Values{0.1, 0.9}, alone);
    for (const int threads : {2, 7}) {
      ThreadPool pool(threads);
      Values together(2);
      EXPECT_EQ(model->LogLikelihood(Values{0.1, 0.9}, together, {.pool = &pool}), value);
      EXPECT_EQ(together, alone);
    }
    // It reads survey, x and perhaps y.
    EXPECT_EQ(model->info().bytes(), model->term(0).bytes() +
                                         model->KeptRowsOf("bank").table->bytes() +
                                         model->KeptRowsOf("data").table->bytes());
    EXPECT_LT(model->term(0).bytes(),
              1.5 * 2 * sizeof(double) * model->info().terms(0).bank_rows());
  }
}

// Among them are points that need log-weights, and one that is undefined.
TEST(Bank, PointsTogetherGiveTheBitsOfEachAlone) {
  const std::vector<Values> points = {{0.1, 0.9}, {0, 0.01}, {0.2, -1}, {40, 1}, {0.3, 0.8}};
  for (const std::string& rest : {Binned("effective", "data"), std::string("kind = 'unbinned'")}) {
    const auto model = Must(TryModel(TwoSurveys(rest + "\nweight = 0.5", 1'200'000)));
    ASSERT_GE(model->points_together(), points.size());
    std::vector<Values> gradients(points.size(), Values(2));
    std::vector<Evaluation> together;
    together.reserve(points.size());
    for (size_t i = 0; i < points.size(); ++i) together.push_back({points[i], gradients[i]});
    ThreadPool pool(3);
    model->LogLikelihoods(together, {.pool = &pool});
    for (size_t i = 0; i < points.size(); ++i) {
      Values gradient(2);
      EXPECT_EQ(together[i].value, model->LogLikelihood(points[i], gradient));
      EXPECT_EQ(gradients[i], gradient);
      EXPECT_EQ(std::isfinite(together[i].value), i != 2);
    }
  }
}

TEST(Bank, HealthAndWeightsAreThoseOfItsRows) {
  for (const std::string& rest : {std::string("kind = 'unbinned'"), Binned("effective", "data")}) {
    const auto model =
        Must(TryModel(Replaced(TwoSurveys(rest), "strata = [{ on = \"survey\" }]", "")));
    const Values point = {0.3, 0.5};
    v1::PredictOptions options;
    options.set_quantity(v1::PredictOptions::WEIGHTS);
    const Table predicted = Must(Predict(*model, options, nullptr, {{point}}));
    const Values& rows = predicted.Find("row")->numbers;
    const Values& weights = predicted.Find("mean")->numbers;
    const Values x = Must(KeptTable(model->spec(), "bank", {})).columns[1].numbers;
    Values expected;
    for (const size_t row : rows)
      expected.push_back(std::exp(LogNormal(x[row], 0.3, 0.5) - LogNormal(x[row], 0, 1.3)));
    const double total = std::accumulate(expected.begin(), expected.end(), 0.0);
    for (double& weight : expected) weight /= total;
    for (size_t i = 0; i < weights.size(); ++i)
      ASSERT_NEAR(weights[i] / model->info().terms(0).data_rows(), expected[i], 1e-15);

    const v1::BankHealth health = model->Health(point).at(0);
    const auto heaviest = std::ranges::max_element(expected);
    EXPECT_NEAR(health.effective_rows() *
                    std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0),
                1, 1e-10);
    EXPECT_NEAR(health.heaviest_share(), *heaviest, 1e-15);
    EXPECT_EQ(health.heaviest_row(), Cat("row ", rows[heaviest - expected.begin()] + 1));

    const Subsampled parts =
        model->term(0).Subsample({{FoldSet().set(), FoldSet(0xFF)}}, 1).at(0)(point);
    EXPECT_NEAR(parts.differences[0], 0, 1e-9);
    EXPECT_GT(std::abs(parts.differences[1]), 1e-3);
  }
}

TEST(Bank, MatchesTheToysReferenceValues) {
  SKIP_WITHOUT_SHARED_DATA();
  google::protobuf::ListValue points;
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(
                  ReadFile(SharedPath("data/toy/reference.json")), &points)
                  .ok());
  const std::string toml = ReadFile(SharedPath("models/toy_binned.toml"));
  for (const std::string statistic : {"effective", "poisson", "chi2", "unbinned"}) {
    const std::string text =
        statistic == "unbinned"
            ? Replaced(toml.substr(0, toml.find("statistic")), "\"binned", "\"unbinned")
            : Replaced(toml, "effective", statistic);
    const ModelInputs inputs = Must(LoadModelText(text, SharedPath("models")));
    auto model = ModelOf(inputs);
    EXPECT_EQ(model->info().terms(0).data_without_bank(), statistic == "unbinned" ? 0 : 3);
    const auto in_order = [&](const google::protobuf::Value& by_name) {
      Values values;
      for (const auto& parameter : model->info().parameters())
        values.push_back(by_name.struct_value().fields().at(parameter.name()).number_value());
      return values;
    };
    OnEveryTarget([&] {
      model = ModelOf(inputs);
      for (const auto& point : points.values()) {
        const auto& expected = point.struct_value().fields().at(statistic).struct_value().fields();
        Values gradient(6);
        const double value =
            model->LogLikelihood(in_order(point.struct_value().fields().at("at")), gradient);
        EXPECT_NEAR(value / expected.at("log_likelihood").number_value(), 1, 1e-8) << statistic;
        for (size_t i = 0; i < 6; ++i)
          EXPECT_NEAR(gradient[i] / in_order(expected.at("gradient"))[i], 1, 1e-6) << statistic;
      }
    });
  }
}

TEST(Bank, MatchesPantheonsReferenceValues) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto colour = ModelOf(Must(LoadModelFile(SharedPath("models/pantheon_colour.toml"))));
  EXPECT_EQ(colour->info().terms(0).data_rows(), 279);
  EXPECT_EQ(colour->info().terms(0).bank_rows(), 7477);
  EXPECT_NEAR(colour->LogLikelihood(Values{-0.08, 0.025, 0.13}, {}), -31.83885596, 1e-8);
  const auto forward = ModelOf(Must(LoadModelFile(SharedPath("models/pantheon_forward.toml"))));
  EXPECT_EQ(forward->info().terms(0).data_rows(), 1021);
  EXPECT_EQ(forward->info().terms(0).data_without_bank(), 1);
  EXPECT_EQ(forward->info().terms(0).bank_rows(), 27814);
  EXPECT_NEAR(forward->LogLikelihood(Values{0.28, 0.01}, {}), -289.0876, 1e-4);
  ExpectRightGradient(*forward, {0.28, 0.01});
}

}  // namespace
}  // namespace steelyard::testing
