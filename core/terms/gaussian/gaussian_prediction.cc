// A Gaussian term's predictions, at its data or at new inputs.

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>

#include "core/base/text.h"
#include "core/terms/gaussian/gaussian_term.h"

namespace steelyard {

// A prediction is the sum of up to three parts: the process, the mean function and new noise.
class GaussianTerm::Conditioner {
 public:
  static absl::StatusOr<std::shared_ptr<const Conditioner>> Make(const GaussianTerm& term,
                                                                 Quantity quantity,
                                                                 const KeptRows& rows,
                                                                 const Execution& execution) {
    const v1::GaussianTerm& spec = term.spec_;
    auto conditioner = std::make_shared<Conditioner>(term, quantity, rows);
    // The parts that the quantity lacks need no columns.
    Graph graph;
    std::vector outputs = {Graph::kZero, Graph::kZero, Graph::kOne};
    if (quantity != v1::PredictOptions::COMPONENTS) {
      ASSIGN_OR_RETURN(outputs[kMean], term.scope_.Bind(graph, "mean", spec.mean(), &rows));
    }
    if (quantity == v1::PredictOptions::OBSERVATIONS) {
      if (!spec.covariance().empty()) {
        return (term.scope_.key / "covariance")
            .Error(
                "a fixed matrix says nothing of the noise in new observations: predict `latent` or "
                "`mean`");
      }
      ASSIGN_OR_RETURN(outputs[kNoise],
                       term.scope_.Bind(graph, "variance", VarianceOf(spec), &rows));
    }
    if (conditioner->has_process()) {
      ASSIGN_OR_RETURN(const BoundInputs inputs,
                       BindInputs(graph, spec, rows, term.scope_, execution));
      outputs[kScale] = inputs.scale.value_or(Graph::kOne);
      for (const size_t input : term.kernel_.inputs) outputs.push_back(inputs.coordinates[input]);
      ASSIGN_OR_RETURN(conditioner->groups_, term.GroupsOf(rows, execution));
    }
    conditioner->outputs_ = outputs.size();
    ASSIGN_OR_RETURN(conditioner->of_rows_,
                     RowFunction::Build(std::move(graph), outputs, rows.rows(), execution));
    return conditioner;
  }

  Conditioner(const GaussianTerm& term, Quantity quantity, KeptRows rows)
      : term_(term), quantity_(quantity), rows_(std::move(rows)) {}

  bool has_process() const {
    return quantity_ != v1::PredictOptions::MEAN && !term_.kernel_.component_names.empty();
  }
  size_t work_bytes() const { return outputs_ * rows() * sizeof(double); }

  absl::StatusOr<Prediction> At(std::span<const double> point, std::span<Random> streams,
                                const Execution& execution) const {
    std::vector<std::vector<double>> values(outputs_);
    std::vector<double*> destinations;
    for (std::vector<double>& output : values) {
      output.resize(rows());
      destinations.push_back(output.data());
    }
    of_rows_.Evaluate(point, destinations);

    gp::Conditional sum(has_process() ? 0 : rows(), streams.size());
    if (has_process()) {
      gp::Inputs inputs{rows()};
      std::move(values.begin() + kCoordinates, values.end(),
                std::back_inserter(inputs.coordinates));
      ASSIGN_OR_RETURN(sum, Process(point, inputs, values[kScale], streams, execution));
    }
    if (!by_component())
      RETURN_IF_ERROR(AddMeanAndNoise(values[kMean], values[kNoise], streams, sum));
    for (size_t i = 0; i < sum.means.size(); ++i) {
      if (!std::isfinite(sum.means[i]) || !std::isfinite(sum.variances[i]))
        return NotFinite(i % rows());
    }
    return Prediction{std::move(sum.means), std::move(sum.variances), std::move(sum.draws)};
  }

 private:
  // The outputs of the rows' formulas.
  enum Output : uint8_t { kMean, kNoise, kScale, kCoordinates };

  size_t rows() const { return rows_.indices.size(); }
  bool by_component() const { return quantity_ == v1::PredictOptions::COMPONENTS; }
  std::string Name(size_t row) const { return rows_.Name(rows_.indices[row]); }
  absl::Status NotFinite(size_t row) const {
    return BadInput("the prediction is not finite for ", Name(row));
  }

  absl::StatusOr<gp::Conditional> Process(std::span<const double> point, const gp::Inputs& inputs,
                                          std::span<const double> scales, std::span<Random> streams,
                                          const Execution& execution) const {
    for (const std::vector<double>& coordinate : inputs.coordinates) {
      for (size_t row = 0; row < rows(); ++row) {
        if (!std::isfinite(coordinate[row])) return NotFinite(row);
      }
    }
    ASSIGN_OR_RETURN(gp::Conditional process,
                     term_.Condition(point, {inputs, by_component(), streams, groups_}, execution));
    for (size_t i = 0; i < process.means.size(); ++i) {
      const double scale = scales[i % rows()];
      process.means[i] *= scale;
      process.variances[i] *= scale * scale;
      for (std::vector<double>& draw : process.draws) draw[i] *= scale;
    }
    return process;
  }

  absl::Status AddMeanAndNoise(std::span<const double> means, std::span<const double> noise,
                               std::span<Random> streams, gp::Conditional& sum) const {
    for (size_t row = 0; row < rows(); ++row) {
      if (noise[row] < 0) return BadInput("variance is ", noise[row], " for ", Name(row));
      sum.means[row] += means[row];
      sum.variances[row] += noise[row];
    }
    for (size_t draw = 0; draw < streams.size(); ++draw) {
      for (size_t row = 0; row < rows(); ++row) {
        const double error = noise[row] > 0 ? std::sqrt(noise[row]) * streams[draw].Normal() : 0;
        sum.draws[draw][row] += means[row] + error;
      }
    }
    return absl::OkStatus();
  }

  const GaussianTerm& term_;
  Quantity quantity_;
  KeptRows rows_;
  RowFunction of_rows_;
  size_t outputs_ = 0;
  std::vector<uint32_t> groups_;
};

absl::StatusOr<std::vector<uint32_t>> GaussianTerm::GroupsOf(const KeptRows& rows,
                                                             const Execution& execution) const {
  if (groups_.empty()) return groups_;
  ASSIGN_OR_RETURN(Levels levels, FindGroups(spec_, {{&data_, &rows}}, scope_, execution));
  // Groups without data are numbered after all that have some.
  std::vector<uint32_t> group_of_level(levels.names.size());
  std::iota(group_of_level.begin(), group_of_level.end(), this->rows());
  for (size_t row = 0; row < this->rows(); ++row)
    group_of_level[levels.of_rows[0][row]] = groups_[row];
  for (uint32_t& level : levels.of_rows[1]) level = group_of_level[level];
  return std::move(levels.of_rows[1]);
}

absl::StatusOr<std::vector<size_t>> GaussianTerm::ColumnsRead(const KeptRows& rows, bool with_mean,
                                                              bool with_process) const {
  std::vector<std::pair<std::string_view, std::string>> formulas;
  for (const std::string& input : spec_.x()) formulas.emplace_back("x", input);
  if (with_mean) formulas.emplace_back("mean", spec_.mean());
  if (with_process && !spec_.scale().empty()) formulas.emplace_back("scale", spec_.scale());
  if (with_process && !groups_.empty()) formulas.emplace_back("groups", spec_.groups());
  std::vector<size_t> columns;
  const auto add = [&](size_t column) {
    if (std::ranges::count(columns, column) == 0) columns.push_back(column);
  };
  for (const auto& [field, formula] : formulas) {
    Graph graph;
    ASSIGN_OR_RETURN(const Formula parsed, (scope_.key / field).Parse(formula));
    const auto text = rows.MakeBinder(graph, scope_.scope).TextColumn(parsed.root);
    if (text && field == "groups") {
      add(*text);
      continue;
    }
    ASSIGN_OR_RETURN(const NodeId root, scope_.Bind(graph, field, formula, &rows));
    for (const NodeId leaf : ColumnsOf(graph, {{root}})) add(graph[leaf].index);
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
  ASSIGN_OR_RETURN(const auto conditioner,
                   Conditioner::Make(*this, options.quantity(), rows, execution));
  ASSIGN_OR_RETURN(const std::vector<size_t> columns,
                   ColumnsRead(rows, !by_component, conditioner->has_process()));

  Predictor predictor{.rows = parts * rows.indices.size()};
  predictor.work_bytes = conditioner->work_bytes();
  if (conditioner->has_process()) {
    predictor.work_bytes += solver_->ConditionBytes(predictor.rows, options.draws() > 0);
  }
  predictor.places = [=, this] {
    std::vector<uint32_t> picks;
    for (size_t part = 0; part < parts; ++part)
      picks.insert(picks.end(), rows.indices.begin(), rows.indices.end());
    Table places = SelectCells(*rows.table, columns, picks);
    if (!by_component) return places;
    std::vector<uint32_t> codes;
    for (size_t part = 0; part < parts; ++part)
      codes.insert(codes.end(), rows.indices.size(), part);
    places.columns.push_back(LabelColumn("component", kernel_.component_names, std::move(codes)));
    return places;
  };
  predictor.at = std::bind_front(&Conditioner::At, conditioner);
  return predictor;
}

}  // namespace steelyard
