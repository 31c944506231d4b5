#include "core/analysis/predict/predict.h"

#include <cmath>
#include <numeric>

#include "tests/terms/gaussian/models.h"

namespace steelyard::testing {
namespace {

using ::testing::ElementsAre;
using v1::PredictOptions;
using Points = std::vector<std::vector<double>>;

PredictOptions Asking(PredictOptions::Quantity quantity, int draws = 0) {
  PredictOptions options;
  options.set_quantity(quantity);
  options.set_draws(draws);
  return options;
}

std::shared_ptr<const Table> InputTable(std::vector<Column> columns) {
  return std::make_shared<const Table>(Table{std::move(columns)});
}

std::shared_ptr<const Table> EvenGrid(const std::string& name, size_t rows, double low,
                                      double high) {
  std::vector<double> values(rows);
  for (size_t i = 0; i < rows; ++i) values[i] = low + (high - low) * i / rows;
  return InputTable({{name, values}});
}

const std::vector<double>& Numbers(const Table& table, const std::string& name) {
  if (table.Find(name) == nullptr) throw std::runtime_error("no column " + name);
  return table.Find(name)->numbers;
}

double SumOfColumn(const Table& table, const std::string& name) {
  return std::reduce(Numbers(table, name).begin(), Numbers(table, name).end());
}

TEST(Predict, FeatureMatchesItsReference) {
  const ModelPointer model = FeatureModel();
  const auto inputs = InputTable({{"x", {-5, 0, 2.5, 5}}, {"y_err", {1, 1, 2, 2}}});
  const Points point = {FeaturePoint()};
  const Table latent = Must(Predict(*model, {}, inputs, point));
  EXPECT_THAT(latent.names(), ElementsAre("x", "mean", "variance", "sd", "q05", "median", "q95"));
  EXPECT_THAT(Numbers(latent, "mean"),
              AllNear({0.16750877, -0.97713089, -0.24554399, -0.04765749}, 1e-8));
  EXPECT_THAT(Numbers(latent, "variance"),
              AllNear({1.927257e-3, 2.962462e-4, 3.567520e-4, 2.819789e-3}, 1e-9));
  EXPECT_NEAR(Numbers(latent, "q95")[0], 0.16750877 + 1.644854 * std::sqrt(1.927257e-3), 1e-7);

  const Table noisy = Must(Predict(*model, Asking(PredictOptions::OBSERVATIONS), inputs, point));
  EXPECT_NEAR(Numbers(noisy, "variance")[3], 4.002819789, 1e-9);
  const Table mean = Must(Predict(*model, Asking(PredictOptions::MEAN), inputs, point));
  EXPECT_NEAR(Numbers(mean, "mean")[1], -std::exp(-0.0125), 1e-14);
  EXPECT_EQ(SumOfColumn(mean, "variance"), 0);
}

TEST(Predict, KeepsTheCallersOrder) {
  const Sketch sketch{.term = KernelOfT("matern32(1)", "1e-9"), .data = "t,y\n2,1\n0,-1\n1,0.5\n"};
  const ModelPointer model = Must(sketch.Build());
  const Table at_data = Must(Predict(*model, {}, nullptr, Points(1)));
  EXPECT_THAT(Numbers(at_data, "t"), ElementsAre(2, 0, 1));
  EXPECT_THAT(Numbers(at_data, "mean"), AllNear({1, -1, 0.5}, 1e-7));
  const Table elsewhere = Must(Predict(*model, {}, InputTable({{"T", {1, 2, 1, 0}}}), Points(1)));
  EXPECT_THAT(Numbers(elsewhere, "mean"), AllNear({0.5, 1, 0.5, -1}, 1e-7));
}

TEST(Predict, ComponentsAddUpToTheProcess) {
  const Sketch sketch{
      .term = KernelOfT("trend + 2 * rotation(3, 1, 1, 1) * matern12(9) + cosine(2) + cosine(3)") +
              "\nmean = '7'",
      .more = "[define]\ntrend = '4 * matern52(5)'"};
  const ModelPointer model = Must(sketch.Build());
  const auto grid = EvenGrid("t", 5, -1, 3);
  const Table parts = Must(Predict(*model, Asking(PredictOptions::COMPONENTS), grid, Points(1)));
  EXPECT_THAT(parts.Find("component")->labels,
              ElementsAre("trend", "rotation * matern12", "cosine_1", "cosine_2"));
  std::vector<double> sums(5, 7);
  for (size_t row = 0; row < parts.rows(); ++row) sums[row % 5] += Numbers(parts, "mean")[row];
  EXPECT_THAT(Numbers(Must(Predict(*model, {}, grid, Points(1))), "mean"), AllNear(sums, 1e-12));
}

PredictOptions AskingFormula(const std::string& formula, const std::string& term = "") {
  PredictOptions options;
  options.set_formula(formula);
  options.set_term(term);
  return options;
}

TEST(Predict, AnyFormulaOfAnyTerm) {
  const ModelPointer model = Must(BuildFrom(LoadModelWithFiles(
      "[tables]\nfirst = { file = 'a.csv', where = 't > 0' }\nsecond = 'b.csv'\n"
      "[parameters]\na = 'flat()'\n[define]\nline = 'a * t'\n[derived]\ntwice = '2 * a'\n"
      "[terms.p]\nkind = 'rows'\ndata = 'first'\nlog_density = '-line^2'\n"
      "[terms.q]\nkind = 'rows'\ndata = 'second'\nlog_density = '-line^2'\n",
      {{"a.csv", "t,u\n0,5\n1,6\n2,7\n"}, {"b.csv", "t\n10\n"}})));
  const Points points = {{1}, {2}, {3}};
  const auto predict = [&](const PredictOptions& options) {
    return Predict(*model, options, nullptr, points);
  };
  const Table at_data = Must(predict(AskingFormula("line + u")));
  EXPECT_THAT(Numbers(at_data, "u"), ElementsAre(6, 7));
  EXPECT_THAT(Numbers(at_data, "median"), ElementsAre(8, 11));
  EXPECT_THAT(Numbers(at_data, "q95"), AllNear({8.9, 12.8}, 1e-12));
  EXPECT_THAT(Numbers(Must(predict(AskingFormula("line", "q"))), "mean"), ElementsAre(20));
  EXPECT_THAT(Numbers(Must(predict(AskingFormula("twice + 1"))), "mean"), ElementsAre(5));
  const auto inputs = InputTable({{"t", {-1, 4}}});
  EXPECT_THAT(Numbers(Must(Predict(*model, AskingFormula("line"), inputs, points)), "mean"),
              ElementsAre(-2, 8));

  ExpectBadInput(predict(AskingFormula("line")), "'first' or table 'second'", "name the term");
  ExpectBadInput(predict(AskingFormula("lime", "p")), "formula", "did you mean 'line'");
  ExpectBadInput(predict(AskingFormula("line", "r")), "there is no term 'r'");
  ExpectBadInput(predict(AskingFormula("sqrt(7.5 - u - a)")), "at draw 1", "undefined", "a.csv:4");
  PredictOptions both = AskingFormula("a");
  both.set_quantity(PredictOptions::MEAN);
  ExpectBadInput(predict(both), "not both");
}

TEST(Predict, BandsAreThoseOfTheMixture) {
  const ModelPointer model =
      Must(Sketch{.term = "mean = 'a'\nvariance = 'b'", .parameters = {"a", "b"}}.Build());
  const Points points = {{0, 1}, {100, 4}, {100, 4}, {100, 4}};
  const Table table =
      Must(Predict(*model, Asking(PredictOptions::OBSERVATIONS, 2000), nullptr, points));
  EXPECT_DOUBLE_EQ(Numbers(table, "mean")[0], 75);
  EXPECT_DOUBLE_EQ(Numbers(table, "variance")[0], 3.25 + 1875);
  // The normal quantiles at 1/5, 1/3 and 14/15.
  EXPECT_NEAR(Numbers(table, "q05")[0], -0.841621234, 1e-6);
  EXPECT_NEAR(Numbers(table, "median")[0], 100 - 2 * 0.430727299, 1e-6);
  EXPECT_NEAR(Numbers(table, "q95")[0], 100 + 2 * 1.501085946, 1e-6);
  int inside = 0;
  for (int draw = 1; draw <= 2000; ++draw) {
    const std::vector<double>& values = Numbers(table, Cat("draw_", draw));
    EXPECT_NEAR(values[0], values[1], 20) << "a draw comes from one point";
    inside += values[0] > Numbers(table, "q05")[0] && values[0] < Numbers(table, "q95")[0] ? 1 : 0;
  }
  EXPECT_NEAR(inside, 1800, 50);

  const Table means = Must(Predict(*model, Asking(PredictOptions::MEAN), nullptr, points));
  EXPECT_NEAR(Numbers(means, "q05")[0], 15, 1e-12);
}

TEST(Predict, DrawsOnASingularGridAreFiniteAndDependOnlyOnTheSeed) {
  const ModelPointer model = FeatureModel();
  PredictOptions options = Asking(PredictOptions::LATENT, 3);
  const auto grid = EvenGrid("x", 3000, -5, 5);
  const Points points(2, FeaturePoint());
  const Table table = Must(Predict(*model, options, grid, points));
  for (size_t row = 0; row < table.rows(); ++row) {
    ASSERT_NEAR(Numbers(table, "draw_3")[row], Numbers(table, "mean")[row],
                5 * Numbers(table, "sd")[row]);
  }
  ThreadPool pool(3);
  EXPECT_EQ(Numbers(Must(Predict(*model, options, grid, points, {&pool})), "draw_3"),
            Numbers(table, "draw_3"));
  options.set_seed(1);
  EXPECT_NE(Numbers(Must(Predict(*model, options, grid, points)), "draw_3"),
            Numbers(table, "draw_3"));
}

TEST(Predict, VariancesAtFortyThousandPointsNeedLittleMemory) {
  constexpr size_t kLimit = 10'000'000;
  const auto grid = EvenGrid("x", 40'000, -5, 5);
  const Points point = {FeaturePoint()};
  const Table table = Must(Predict(*FeatureModel(), {}, grid, point, {}, kLimit));
  EXPECT_NEAR(Numbers(table, "variance")[30'000], 3.567520e-4, 1e-9);
  ExpectError(Predict(*FeatureModel(), Asking(PredictOptions::LATENT, 1), grid, point, {}, kLimit),
              absl::StatusCode::kResourceExhausted, "40000 rows with joint draws");
}

// On a unit grid matern12 is an autoregression, whose likelihood and smoother have closed forms.
TEST(Predict, AMillionShuffledRows) {
  constexpr double kRows = 1e6;
  std::vector<double> times(1'000'000);
  for (size_t i = 0; i < times.size(); ++i) times[i] = static_cast<double>(i * 7919 % times.size());
  ModelInputs inputs = Must(
      LoadModelWithFiles(Cat("[tables]\ndata = 'data.csv'\n[parameters]\nscale = 'flat()'\n",
                             "[terms.g]\nkind = 'gaussian'\ndata = 'data'\ny = '1'\nmean = '0'\n",
                             KernelOfT("matern12(scale)", "0")),
                         {{"data.csv", "t\n0\n"}}));
  inputs.tables.begin()->second = InputTable({{"t", times}});
  const ModelPointer model = Must(BuildFrom(inputs, {.bytes = 100'000'000}));

  const double r = std::exp(-0.5);
  const double step = (1 - r) / (1 + r) + std::log(1 - r * r);
  const double step_by_r = -2 / ((1 + r) * (1 + r)) - 2 * r / (1 - r * r);
  EXPECT_NEAR(model->LogLikelihood({{2}}, {}),
              -(1 + (kRows - 1) * step + kRows * std::log(2 * M_PI)) / 2, 1e-6);
  EXPECT_NEAR(GradientAt(*model, {2})[0], -(kRows - 1) / 2 * step_by_r * r / 4, 1e-6);

  const auto midpoints = EvenGrid("t", 999'999, 0.5, kRows - 0.5);
  const Table table = Must(Predict(*model, {}, midpoints, Points{{2}}, {}, 200'000'000));
  EXPECT_NEAR(SumOfColumn(table, "mean") / (kRows - 1), 2 * std::sqrt(r) / (1 + r), 1e-9);
  EXPECT_NEAR(SumOfColumn(table, "variance") / (kRows - 1), (1 - r) / (1 + r), 1e-9);
}

TEST(Predict, MistakesAreNamed) {
  const ModelPointer model = FeatureModel();
  const Points point = {FeaturePoint()};
  const auto grid = EvenGrid("x", 3, 0, 1);
  ExpectBadInput(Predict(*model, {}, EvenGrid("t", 3, 0, 1), point), "unknown name 'x'",
                 "'inputs'");
  ExpectBadInput(Predict(*model, {}, InputTable({{"x", {1, kNaN}}}), point), "column 'x' is empty");
  ExpectBadInput(Predict(*model, {}, InputTable({{"x", {}}}), point), "no rows");
  ExpectBadInput(Predict(*model, Asking(PredictOptions::OBSERVATIONS), grid, point), "'y_err'");
  ExpectBadInput(Predict(*model, Asking(PredictOptions::WEIGHTS), grid, point),
                 "no term can predict weights");
  ExpectBadInput(Predict(*model, Asking(PredictOptions::MEAN, -1), grid, point), "joint draws");
  ExpectBadInput(Predict(*model, {}, grid, {}), "at least one point");
  ExpectBadInput(Predict(*model, {}, grid, Points{{1}}), "1 values for 7");
  ExpectBadInput(Predict(*model, {}, grid, Points{point[0], {0, -1, 0, 1, 1, -1, 0}}), "at draw 2",
                 "out of range");
  PredictOptions options;
  options.set_term("featur");
  ExpectBadInput(Predict(*model, options, grid, point), "did you mean 'feature'");
}

// The bank's weights are 1, 1, a and a, and there are 6 data.
ModelPointer SmallBank(const std::string& kind) {
  return Must(
      BuildFrom(LoadModelWithFiles(Cat("[tables]\ndata = 'data.csv'\nbank = { file = 'bank.csv', "
                                       "where = 'z < 9' }\n[parameters]\na = 'flat()'\n",
                                       "[terms.b]\ndata = 'data'\nbank = 'bank'\nlog_density = "
                                       "'log(a) * (z > 1)'\nlog_proposal = '0'\n",
                                       kind),
                                   {{"data.csv", "z\n0.1\n0.2\n1.1\n1.2\n1.3\n1.9\n"},
                                    {"bank.csv", "z\n1.5\n0.5\n10\n0.6\n1.6\n"}})));
}

TEST(Predict, BinnedTermsGiveHistogramsAndWeights) {
  const ModelPointer model = SmallBank("kind = 'binned'\naxes = [{ on = 'z', edges = [0, 1, 2] }]");
  const Table histogram = Must(Predict(*model, {}, nullptr, Points{{3}}));
  EXPECT_THAT(Numbers(histogram, "z_low"), ElementsAre(0, 1));
  EXPECT_THAT(Numbers(histogram, "z_high"), ElementsAre(1, 2));
  EXPECT_THAT(Numbers(histogram, "observed"), ElementsAre(2, 4));
  EXPECT_THAT(Numbers(histogram, "mean"), AllNear({1.5, 4.5}, 1e-12));
  const Table weights =
      Must(Predict(*model, Asking(PredictOptions::WEIGHTS), nullptr, Points{{3}, {1}}));
  EXPECT_THAT(Numbers(weights, "row"), ElementsAre(0, 1, 3, 4));
  EXPECT_THAT(Numbers(weights, "mean"), AllNear({1.875, 1.125, 1.125, 1.875}, 1e-12));
  ExpectBadInput(Predict(*model, {}, nullptr, Points{{-1}}), "at this point", "bank.csv");
  ExpectBadInput(Predict(*model, {}, EvenGrid("z", 3, 0, 1), Points{{3}}), "no table of inputs");
}

TEST(Predict, UnbinnedTermsGiveAHistogramOfEachColumn) {
  const Table histogram = Must(Predict(*SmallBank("kind = 'unbinned'"), {}, nullptr, Points{{3}}));
  EXPECT_THAT(histogram.Find("component")->labels, ElementsAre("z"));
  EXPECT_EQ(SumOfColumn(histogram, "observed"), 6);
  EXPECT_NEAR(SumOfColumn(histogram, "mean"), 6, 1e-12);
}

TEST(GaussianFigures, UseAGridWhereOneColumnIsEnough) {
  const ModelPointer model = FeatureModel();
  const Points point = {FeaturePoint()};
  const Figure figure = Must(model->term(0).Draw(point, {}));
  ASSERT_EQ(figure.series.size(), 1);
  EXPECT_EQ(figure.series[0].data.rows(), 50);
  EXPECT_NEAR(Numbers(figure.series[0].data, "sd")[0], 0.072891, 1e-9);
  const SeriesPlot::Band& process = figure.series[0].bands.at(1);
  const auto grid = InputTable({{"x", process.x}});
  EXPECT_GT(grid->rows(), 200);
  EXPECT_EQ(Numbers(Must(RunPredictor(process.predictor, {}, point, 1)), "q95"),
            Numbers(Must(Predict(*model, {}, grid, point)), "q95"));
}

TEST(GaussianFigures, OtherwiseUseTheDataInOrder) {
  Sketch sketch{.term = KernelOfT("matern32(1)") + "\nmean = 'u'",
                .data = "t,u,y\n2,5,1\n0,6,-1\n1,7,0.5\n"};
  const ModelPointer model = Must(sketch.Build());
  const Figure figure = Must(model->term(0).Draw(Points(1), {}));
  ASSERT_EQ(figure.series.size(), 1);
  EXPECT_THAT(Must(figure.series[0].bands[0].predictor.at({}, {}, {})).means, ElementsAre(6, 7, 5));
  sketch.term = "x = ['t', 'u']\nkernel = 'matern32(1)'";
  EXPECT_TRUE(Must(Must(sketch.Build())->term(0).Draw(Points(1), {})).series.empty());
}

}  // namespace
}  // namespace steelyard::testing
