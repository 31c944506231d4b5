#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/analysis/predict/predictor.h"
#include "core/base/text.h"
#include "core/model/scopes.h"
#include "core/terms/gaussian/gaussian_term.h"

namespace steelyard {
namespace {

Key KeyOfTerm(const Model& model, size_t term) {
  return Key(model.spec().source()) / "terms" / model.spec().terms(term).name();
}

absl::StatusOr<NodeId> BindForRows(Graph& graph, const Key& key, const std::string& text,
                                   const KeptRows& rows, const Scope& scope) {
  ASSIGN_OR_RETURN(const Formula formula, key.Parse(text));
  ASSIGN_OR_RETURN(const NodeId root, rows.MakeBinder(graph, scope).Bind(formula));
  RETURN_IF_ERROR(rows.CheckCells(graph, {{root}}, key));
  return root;
}

Column PickRows(const Column& column, std::span<const uint32_t> rows, size_t repeats) {
  Column picked{.name = column.name, .labels = column.labels};
  for (size_t repeat = 0; repeat < repeats; ++repeat) {
    for (const uint32_t row : rows) {
      picked.numbers.push_back(column.numbers[row]);
      if (column.has_text()) picked.codes.push_back(column.codes[row]);
    }
  }
  return picked;
}

// A prediction is the sum of up to three parts: the process, the mean function and new noise.
class GaussianPrediction {
 public:
  GaussianPrediction(const GaussianTerm& term, v1::PredictOptions::Quantity quantity,
                     gp::Inputs inputs, RowFunction mean_and_noise, const KeptRows& rows)
      : term_(term),
        quantity_(quantity),
        inputs_(std::move(inputs)),
        mean_and_noise_(std::move(mean_and_noise)),
        rows_(rows) {}

  absl::StatusOr<gp::Conditional> At(std::span<const double> point, std::span<Random> streams,
                                     const Execution& execution) const {
    const bool by_component = quantity_ == v1::PredictOptions::COMPONENTS;
    gp::Conditional sum(0, 0);
    if (quantity_ == v1::PredictOptions::MEAN || term_.component_names().empty()) {
      sum = gp::Conditional(inputs_.rows, streams.size());
    } else {
      ASSIGN_OR_RETURN(sum, term_.Condition(point, {inputs_, by_component, streams}, execution));
      RETURN_IF_ERROR(execution.status());
    }
    if (!by_component) RETURN_IF_ERROR(AddMeanAndNoise(point, streams, sum));
    for (size_t i = 0; i < sum.means.size(); ++i) {
      if (std::isfinite(sum.means[i]) && std::isfinite(sum.variances[i])) continue;
      return BadInput("the prediction is not finite for ", Name(i % inputs_.rows));
    }
    return sum;
  }

 private:
  std::string Name(size_t row) const { return RowNames(rows_)(rows_.indices[row]); }

  absl::Status AddMeanAndNoise(std::span<const double> point, std::span<Random> streams,
                               gp::Conditional& sum) const {
    std::vector<double> means(inputs_.rows);
    std::vector<double> noise(inputs_.rows);
    mean_and_noise_.Evaluate(point, std::array{means.data(), noise.data()});
    for (size_t row = 0; row < inputs_.rows; ++row) {
      if (noise[row] < 0) return BadInput("variance is ", noise[row], " for ", Name(row));
      sum.means[row] += means[row];
      sum.variances[row] += noise[row];
    }
    for (size_t draw = 0; draw < streams.size(); ++draw) {
      for (size_t row = 0; row < inputs_.rows; ++row) {
        const double error = noise[row] > 0 ? std::sqrt(noise[row]) * streams[draw].Normal() : 0;
        sum.draws[draw][row] += means[row] + error;
      }
    }
    return absl::OkStatus();
  }

  const GaussianTerm& term_;
  v1::PredictOptions::Quantity quantity_;
  gp::Inputs inputs_;
  RowFunction mean_and_noise_;
  KeptRows rows_;
};

// The parts that the quantity lacks are 0, and need no columns.
absl::StatusOr<RowFunction> MeanAndNoise(const Model& model, size_t term,
                                         v1::PredictOptions::Quantity quantity,
                                         const KeptRows& rows, const Execution& execution) {
  const v1::GaussianTerm& spec = model.spec().terms(term).gaussian();
  const Key key = KeyOfTerm(model, term);
  Graph graph;
  std::array outputs = {Graph::kZero, Graph::kZero};
  if (quantity != v1::PredictOptions::COMPONENTS) {
    ASSIGN_OR_RETURN(outputs[0],
                     BindForRows(graph, key / "mean", spec.mean(), rows, model.scope()));
  }
  if (quantity == v1::PredictOptions::OBSERVATIONS) {
    if (!spec.covariance().empty()) {
      return (key / "covariance")
          .Error(
              "a fixed matrix says nothing of the noise in new observations: predict `latent` or "
              "`mean`");
    }
    ASSIGN_OR_RETURN(outputs[1],
                     BindForRows(graph, key / "variance", VarianceOf(spec), rows, model.scope()));
  }
  return RowFunction::Build(std::move(graph), outputs, rows.rows(), execution);
}

}  // namespace

absl::StatusOr<KeptRows> GaussianData(const Model& model, size_t term, const Execution& execution) {
  ASSIGN_OR_RETURN(const Scope definitions, ScopeOfDefinitions(model.spec()));
  // The model has already been built within whatever limits there are.
  const ModelLimits limits{.bytes = std::numeric_limits<size_t>::max()};
  TableLoader loader(model.spec(), definitions, model.tables(), execution, limits);
  ASSIGN_OR_RETURN(const KeptRows* data,
                   loader.Load(DataOf(model.spec().terms(term)), KeyOfTerm(model, term)));
  return *data;
}

absl::StatusOr<std::vector<size_t>> GaussianColumns(const Model& model, size_t term,
                                                    const KeptRows& rows, bool with_mean) {
  const v1::GaussianTerm& spec = model.spec().terms(term).gaussian();
  std::vector<std::string> formulas(spec.x().begin(), spec.x().end());
  if (with_mean) formulas.push_back(spec.mean());
  std::vector<size_t> columns;
  for (const std::string& formula : formulas) {
    Graph graph;
    ASSIGN_OR_RETURN(const NodeId root,
                     BindForRows(graph, KeyOfTerm(model, term), formula, rows, model.scope()));
    for (const NodeId leaf : ColumnsOf(graph, {{root}})) {
      if (std::ranges::count(columns, graph[leaf].index) == 0) columns.push_back(graph[leaf].index);
    }
  }
  return columns;
}

absl::StatusOr<Predictor> GaussianPredictor(const Model& model, size_t term,
                                            const v1::PredictOptions& options, const KeptRows& rows,
                                            const Execution& execution) {
  const auto& gaussian = dynamic_cast<const GaussianTerm&>(model.term(term));
  const Key key = KeyOfTerm(model, term);
  const bool by_component = options.quantity() == v1::PredictOptions::COMPONENTS;
  const size_t parts = by_component ? gaussian.component_names().size() : 1;
  if (parts == 0) return key.Error("has no kernel, and so no components");
  ASSIGN_OR_RETURN(gp::Inputs inputs, GaussianInputs(model.spec().terms(term).gaussian(), rows, key,
                                                     model.scope(), execution));
  ASSIGN_OR_RETURN(RowFunction mean_and_noise,
                   MeanAndNoise(model, term, options.quantity(), rows, execution));
  ASSIGN_OR_RETURN(const std::vector<size_t> columns,
                   GaussianColumns(model, term, rows, !by_component));

  Predictor predictor{.rows = parts * inputs.rows};
  if (options.quantity() != v1::PredictOptions::MEAN) {
    predictor.work_bytes = gaussian.solver().ConditionBytes(predictor.rows, options.draws() > 0);
  }
  predictor.places = [=, &gaussian] {
    Table places;
    for (const size_t column : columns) {
      places.columns.push_back(PickRows(rows.table->columns[column], rows.indices, parts));
    }
    if (!by_component) return places;
    std::vector<uint32_t> codes;
    for (size_t part = 0; part < parts; ++part)
      codes.insert(codes.end(), rows.indices.size(), part);
    places.columns.push_back(
        LabelColumn("component", gaussian.component_names(), std::move(codes)));
    return places;
  };
  predictor.at = std::bind_front(
      &GaussianPrediction::At,
      std::make_shared<const GaussianPrediction>(gaussian, options.quantity(), std::move(inputs),
                                                 std::move(mean_and_noise), rows));
  return predictor;
}

}  // namespace steelyard
