// A Gaussian term's predictions, at its data or at new inputs.

#include <algorithm>
#include <array>
#include <cmath>

#include <memory>
#include "core/base/text.h"
#include "core/terms/gaussian/gaussian_term.h"

namespace steelyard {
namespace {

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

// The parts that the quantity lacks are 0, and need no columns.
absl::StatusOr<RowFunction> MeanAndNoise(const v1::GaussianTerm& spec, const TermScope& term,
                                         Term::Quantity quantity, const KeptRows& rows,
                                         const Execution& execution) {
  Graph graph;
  std::array outputs = {Graph::kZero, Graph::kZero};
  if (quantity != v1::PredictOptions::COMPONENTS) {
    ASSIGN_OR_RETURN(outputs[0], term.Bind(graph, "mean", spec.mean(), &rows));
  }
  if (quantity == v1::PredictOptions::OBSERVATIONS) {
    if (!spec.covariance().empty()) {
      return (term.key / "covariance")
          .Error(
              "a fixed matrix says nothing of the noise in new observations: predict `latent` or "
              "`mean`");
    }
    ASSIGN_OR_RETURN(outputs[1], term.Bind(graph, "variance", VarianceOf(spec), &rows));
  }
  return RowFunction::Build(std::move(graph), outputs, rows.rows(), execution);
}

}  // namespace

// A prediction is the sum of up to three parts: the process, the mean function and new noise.
class GaussianTerm::Forecast {
 public:
  Forecast(const GaussianTerm& term, Quantity quantity, gp::Inputs inputs,
           RowFunction mean_and_noise, KeptRows rows)
      : term_(term),
        quantity_(quantity),
        inputs_(std::move(inputs)),
        mean_and_noise_(std::move(mean_and_noise)),
        rows_(std::move(rows)) {}

  absl::StatusOr<Prediction> At(std::span<const double> point, std::span<Random> streams,
                                const Execution& execution) const {
    const bool by_component = quantity_ == v1::PredictOptions::COMPONENTS;
    gp::Conditional sum(0, 0);
    if (quantity_ == v1::PredictOptions::MEAN || term_.kernel_.component_names.empty()) {
      sum = gp::Conditional(inputs_.rows, streams.size());
    } else {
      ASSIGN_OR_RETURN(sum, term_.Condition(point, {inputs_, by_component, streams}, execution));
    }
    if (!by_component) RETURN_IF_ERROR(AddMeanAndNoise(point, streams, sum));
    for (size_t i = 0; i < sum.means.size(); ++i) {
      if (std::isfinite(sum.means[i]) && std::isfinite(sum.variances[i])) continue;
      return BadInput("the prediction is not finite for ", Name(i % inputs_.rows));
    }
    return Prediction{std::move(sum.means), std::move(sum.variances), std::move(sum.draws)};
  }

 private:
  std::string Name(size_t row) const { return rows_.Name(rows_.indices[row]); }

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
  Quantity quantity_;
  gp::Inputs inputs_;
  RowFunction mean_and_noise_;
  KeptRows rows_;
};

absl::StatusOr<std::vector<size_t>> GaussianTerm::ColumnsRead(const KeptRows& rows,
                                                              bool with_mean) const {
  std::vector<std::pair<std::string_view, std::string>> formulas;
  for (const std::string& input : spec_.x()) formulas.emplace_back("x", input);
  if (with_mean) formulas.emplace_back("mean", spec_.mean());
  std::vector<size_t> columns;
  for (const auto& [field, formula] : formulas) {
    Graph graph;
    ASSIGN_OR_RETURN(const NodeId root, scope_.Bind(graph, field, formula, &rows));
    for (const NodeId leaf : ColumnsOf(graph, {{root}})) {
      if (std::ranges::count(columns, graph[leaf].index) == 0) columns.push_back(graph[leaf].index);
    }
  }
  return columns;
}

std::vector<Term::Quantity> GaussianTerm::quantities() const {
  return {v1::PredictOptions::LATENT, v1::PredictOptions::MEAN, v1::PredictOptions::COMPONENTS,
          v1::PredictOptions::OBSERVATIONS};
}

absl::StatusOr<Predictor> GaussianTerm::MakePredictor(const v1::PredictOptions& options,
                                                      const KeptRows* inputs,
                                                      const Execution& execution) const {
  const KeptRows& rows = inputs != nullptr ? *inputs : data_;
  const bool by_component = options.quantity() == v1::PredictOptions::COMPONENTS;
  const size_t parts = by_component ? kernel_.component_names.size() : 1;
  if (parts == 0) return scope_.key.Error("has no kernel, and so no components");
  ASSIGN_OR_RETURN(gp::Inputs x, GaussianInputs(spec_, rows, scope_, execution));
  ASSIGN_OR_RETURN(RowFunction mean_and_noise,
                   MeanAndNoise(spec_, scope_, options.quantity(), rows, execution));
  ASSIGN_OR_RETURN(const std::vector<size_t> columns, ColumnsRead(rows, !by_component));

  Predictor predictor{.rows = parts * x.rows};
  if (options.quantity() != v1::PredictOptions::MEAN)
    predictor.work_bytes = solver_->ConditionBytes(predictor.rows, options.draws() > 0);
  predictor.places = [=, this] {
    Table places;
    for (const size_t column : columns)
      places.columns.push_back(PickRows(rows.table->columns[column], rows.indices, parts));
    if (!by_component) return places;
    std::vector<uint32_t> codes;
    for (size_t part = 0; part < parts; ++part)
      codes.insert(codes.end(), rows.indices.size(), part);
    places.columns.push_back(LabelColumn("component", kernel_.component_names, std::move(codes)));
    return places;
  };
  predictor.at = std::bind_front(
      &Forecast::At, std::make_shared<const Forecast>(*this, options.quantity(), std::move(x),
                                                      std::move(mean_and_noise), rows));
  return predictor;
}

}  // namespace steelyard
