// What every kind of term offers, and a kind that only this file knows.

#include "core/terms/kinds.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/analysis/fit/fit.h"
#include "core/analysis/predict/predict.h"
#include "core/report/report.h"
#include "core/terms/bank/grouped_sum.h"
#include "tests/model/models.h"

namespace steelyard::testing {
namespace {

// The first column of the data holds Poisson counts, whose mean is the first parameter.
class CountsTerm final : public SinglePointTerm {
 public:
  explicit CountsTerm(Values counts) : counts_(std::move(counts)) {}

  Values Pointwise(std::span<const double> point, const Execution&) const override {
    Values values = counts_;
    for (double& k : values) k = k * std::log(point[0]) - point[0] - std::lgamma(k + 1);
    return values;
  }
  std::string Explain(std::span<const double>) const override { return "the mean is negative"; }
  size_t cost() const override { return counts_.size(); }
  size_t bytes() const override { return counts_.size() * sizeof(double); }

  std::vector<Quantity> quantities() const override { return {v1::PredictOptions::MEAN}; }
  absl::StatusOr<Predictor> MakePredictor(const v1::PredictOptions&, const KeptRows*,
                                          const Execution&) const override {
    return Predictor{.rows = counts_.size(),
                     .places = [this] { return Table{{{"observed", counts_}}}; },
                     .at =
                         [this](auto point, auto streams, const Execution&) {
                           return Prediction::Certain(Values(counts_.size(), point[0]),
                                                      streams.size());
                         }};
  }

  absl::StatusOr<Figure> Draw(Draws, const Execution& execution) const override {
    Values rows(counts_.size());
    std::iota(rows.begin(), rows.end(), 0);
    ASSIGN_OR_RETURN(const Predictor mean, MakePredictor({}, nullptr, execution));
    const Table data{{{"x", rows}, {"y", counts_}, {"sd", Values(rows.size())}}};
    return Figure{.series = {{"night", "counts", data, {{"a steady source", rows, mean}}}}};
  }

 private:
  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                  const Execution& execution) const override {
    for (size_t i = 0; i < counts_.size() && !gradient.empty(); ++i)
      gradient[0] += weight * (counts_[i] / point[0] - 1);
    const Values values = Pointwise(point, execution);
    return std::accumulate(values.begin(), values.end(), 0.0);
  }

  Values counts_;
};

using Maker = decltype(TermKind::make);

// A model whose one term is made by `make`, from the message of a `rows` term.
std::shared_ptr<const Model> ModelOfOwnKind(Maker make, const std::string& csv) {
  const ModelInputs inputs = Must(LoadModelWithFiles(
      "tables.d = 'd.csv'\nparameters = { mean = 'gamma(1, 1e-9)', rate = 'uniform(0, 9)' }\n"
      "terms.t = { kind = 'rows', data = 'd', log_density = 'mean * k' }",
      {{"d.csv", csv}}));
  const TermKind kind = {"own", v1::TermSpec::kRows,
                         [](const v1::TermSpec& term) { return TermTables{term.rows().data()}; },
                         make};
  return Must(Model::Build(inputs.spec, inputs.tables, {&kind, 1}));
}

TEST(Kinds, ANewOneIsFittedPredictedAndDrawn) {
  const auto model = ModelOfOwnKind(
      [](const v1::TermSpec& term,
         const TermContext& context) -> absl::StatusOr<std::unique_ptr<Term>> {
        ASSIGN_OR_RETURN(const KeptRows* data, context.Load("data", term.rows().data()));
        return std::make_unique<CountsTerm>(data->table->columns[0].numbers);
      },
      "k\n8\n12\n9\n10\n");
  EXPECT_EQ(model->info().terms(0).kind(), "own");

  // The posterior is a gamma distribution with shape 40 and rate 4.
  const FitResult fit = Must(Fit(*model, {}));
  EXPECT_TRUE(fit.summary.ok());
  EXPECT_NEAR(fit.summary.parameters(0).mean(), 10, 0.15);
  EXPECT_NEAR(fit.summary.parameters(0).sd(), std::sqrt(40) / 4, 0.15);

  const Table predicted = Must(Predict(*model, {}, nullptr, std::vector<Values>{{9, 1}, {11, 1}}));
  EXPECT_THAT(predicted.Find("mean")->numbers, ::testing::Each(10));
  EXPECT_THAT(predicted.Find("sd")->numbers, ::testing::Each(1));

  v1::Run run;
  *run.mutable_summary() = fit.summary;
  run.mutable_columns()->Add(fit.columns.begin(), fit.columns.end());
  std::string page;
  const auto keep = [&](std::string_view, std::string_view bytes) {
    page += bytes;
    return absl::OkStatus();
  };
  const ChainValues chains(&fit.chains[0].rows, 1);
  ASSERT_TRUE(WriteFitReport(run, chains, chains, model.get(), {}, keep).ok());
  EXPECT_THAT(page, ::testing::HasSubstr("a steady source"));
}

TEST(Kinds, AGroupedSumAddsSeveralTablesAndMayReadParameters) {
  const auto model = ModelOfOwnKind(
      [](const v1::TermSpec& term,
         const TermContext& context) -> absl::StatusOr<std::unique_ptr<Term>> {
        ASSIGN_OR_RETURN(const KeptRows* data, context.Load("data", term.rows().data()));
        std::vector<GroupedSum::Source> sources = {{data, {0, 1, 1}, ""}, {data, {1, 1, 0}, ""}};
        for (auto& source : sources) {
          const std::string formula = &source == sources.data() ? "mean * k" : "-mean^2 * k";
          ASSIGN_OR_RETURN(source.log_weight, context.Bind(source.graph, "w", formula, data));
        }
        Statistic statistic{"k * log(rate * mu) - rate * mu"};
        ASSIGN_OR_RETURN(const NodeId rate, context.Bind(statistic.graph, "r", "rate", nullptr));
        statistic.names = {{"rate", rate}};
        ASSIGN_OR_RETURN(
            GroupedSum sum,
            GroupedSum::Make(sources, {}, {{.data = 2, .rows = 2}, {.data = 5, .rows = 4}},
                             statistic, context));
        return std::make_unique<GroupedSum>(std::move(sum));
      },
      "k\n1\n2\n3\n");
  const double first = 1.5 * (std::exp(0.5) + std::exp(-0.75));
  const double second = 1.5 * (std::exp(1) + std::exp(1.5) + std::exp(-0.25) + std::exp(-0.5));
  EXPECT_NEAR(model->LogLikelihood(Values{0.5, 1.5}, {}),
              2 * std::log(first) - first + 5 * std::log(second) - second, 1e-11);
  ExpectRightGradient(*model, {0.5, 1.5});
}

std::string SurveyWith(const std::string& term) {
  return R"toml(
tables.d = { simulate = 40, columns = ["s ~ bernoulli(0.5)", "x ~ normal(0, 1)", "t = row / 9"] }
tables.b = { simulate = 4000, columns = ["s ~ bernoulli(0.5)", "x ~ normal(0, 2)"] }
parameters.m = "flat()"
[terms.t]
data = "d"
)toml" + term;
}

TEST(Kinds, PointwiseValuesOfIndependentDataAddUp) {
  const std::string density = "log_density = 'normal_lpdf(x, m, 1)'\n";
  const std::string bank = density + "bank = 'b'\nlog_proposal = '-x^2 / 8'\nstrata = ['s']\n";
  for (const auto& [term, count] :
       {std::pair("kind = 'rows'\n" + density, 40),
        {"kind = 'unbinned'\n" + bank, 40},
        {"kind = 'binned'\naxes = [{ on = 'x', min = -3, max = 3, bins = 6 }]\n" + bank, 12},
        {"kind = 'gaussian'\ny = 'x'\nmean = 'm'\nvariance = '1 + t'", 40}}) {
    const auto model = Must(TryModel(SurveyWith(term)));
    const Values values = model->term(0).Pointwise(Values{0.2}, {});
    EXPECT_EQ(values.size(), count) << term;
    EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0),
                model->LogLikelihood(Values{0.2}, {}), 1e-10);
  }
}

// p(y_i | the others) is the likelihood of all over that of the others.
TEST(Kinds, PointwiseValuesOfAProcessLeaveOneOut) {
  for (const std::string kernel : {"matern32(1 + m)", "exp_squared(1 + m)", "exp_squared(1)"}) {
    const std::string toml = SurveyWith(
        "kind = 'gaussian'\ny = 'x'\nmean = 'm'\nvariance = '0.3'\nx = ['t']\nkernel = '" + kernel +
        "'");
    const auto model = Must(TryModel(toml));
    const Values values = model->term(0).Pointwise(Values{0.2}, {});
    for (const int row : {0, 17, 39}) {
      const auto others =
          Must(TryModel(Replaced(toml, "40,", Cat("40, where = 'row != ", row, "',"))));
      EXPECT_NEAR(values[row],
                  model->LogLikelihood(Values{0.2}, {}) - others->LogLikelihood(Values{0.2}, {}),
                  1e-10)
          << kernel;
    }
  }
}

}  // namespace
}  // namespace steelyard::testing
