#include <algorithm>
#include <cmath>

#include "core/analysis/predict/predictor.h"
#include "core/terms/gaussian/gaussian_term.h"

namespace steelyard {
namespace {

constexpr size_t kMostFigurePoints = 100;
constexpr size_t kMostFigureRows = 2000;

// What a term is drawn against.
struct Abscissa {
  std::string label;
  // For each row of the data.
  std::vector<double> of_data = {};
  // Where the bands are computed, and the abscissa there, which increases.
  KeptRows band_rows = {};
  std::vector<double> of_band = {};
};

// When one column says all that the model needs, the bands can be on a grid.
Abscissa OnAGrid(const Column& column, const KeptRows& data) {
  Abscissa abscissa{.label = column.name};
  for (const uint32_t row : data.indices) abscissa.of_data.push_back(column.numbers[row]);
  const auto [low, high] = std::ranges::minmax(abscissa.of_data);
  const size_t steps = std::clamp<size_t>(2 * data.indices.size(), 200, kMostFigureRows);
  for (size_t i = 0; i <= steps; ++i) {
    abscissa.of_band.push_back(std::lerp(low, high, static_cast<double>(i) / steps));
  }
  abscissa.band_rows = KeptRows::All(
      "grid", std::make_shared<const Table>(Table{{{column.name, abscissa.of_band}}}));
  return abscissa;
}

Abscissa AtTheData(const std::string& label, std::vector<double> values, const KeptRows& data) {
  std::vector<uint32_t> order = SpreadEvenly(values.size(), kMostFigureRows);
  std::ranges::stable_sort(order, {}, [&](uint32_t i) { return values[i]; });
  Abscissa abscissa{.label = label, .of_data = std::move(values)};
  for (uint32_t& i : order) {
    abscissa.of_band.push_back(abscissa.of_data[i]);
    i = data.indices[i];
  }
  abscissa.band_rows =
      KeptRows::All(data.name, std::make_shared<const Table>(data.table->Select(order)));
  return abscissa;
}

class FigureMaker {
 public:
  FigureMaker(const Model& model, size_t term, KeptRows data, PredictionPoints points,
              const Execution& execution)
      : model_(model),
        term_(term),
        spec_(model.spec().terms(term).gaussian()),
        data_(std::move(data)),
        points_(points),
        execution_(execution) {}

  // Each that could serve, the best first.
  absl::StatusOr<std::vector<Abscissa>> Abscissas() const {
    std::vector<Abscissa> choices;
    ASSIGN_OR_RETURN(const std::vector<size_t> read, GaussianColumns(model_, term_, data_, true));
    if (read.size() == 1 && !data_.table->columns[read[0]].has_text()) {
      choices.push_back(OnAGrid(data_.table->columns[read[0]], data_));
    }
    if (spec_.x_size() == 1) {
      ASSIGN_OR_RETURN(std::vector<double> x, OfData(spec_.x(0)));
      choices.push_back(AtTheData(spec_.x(0), std::move(x), data_));
    }
    return choices;
  }

  absl::StatusOr<GaussianFigure> Make(const Abscissa& abscissa) const {
    GaussianFigure figure{model_.spec().terms(term_).name(), abscissa.label, spec_.y(), {}, {}, {}};
    ASSIGN_OR_RETURN(figure.data, ErrorBars(abscissa));
    ASSIGN_OR_RETURN(figure.mean_function, Band(abscissa, v1::PredictOptions::MEAN));
    if (!spec_.kernel().empty()) {
      ASSIGN_OR_RETURN(figure.process, Band(abscissa, v1::PredictOptions::LATENT));
    }
    return figure;
  }

 private:
  absl::StatusOr<std::vector<double>> OfData(const std::string& formula) const {
    return data_.Evaluate(Key(model_.spec().source()), formula, model_.scope(), "data", execution_);
  }

  absl::StatusOr<Table> ErrorBars(const Abscissa& abscissa) const {
    const auto& term = dynamic_cast<const GaussianTerm&>(model_.term(term_));
    ASSIGN_OR_RETURN(std::vector<double> y, OfData(spec_.y()));
    std::vector<double> sd(y.size());
    const std::vector<uint32_t> picks = SpreadEvenly(points_.size(), kMostFigurePoints);
    for (const uint32_t pick : picks) {
      const std::vector<double> variances = term.NoiseVariances(points_[pick]);
      for (size_t i = 0; i < sd.size(); ++i) sd[i] += variances[i] / picks.size();
    }
    for (double& variance : sd) variance = std::sqrt(variance);
    const Table all{{{"x", abscissa.of_data}, {"y", std::move(y)}, {"sd", std::move(sd)}}};
    return all.Select(SpreadEvenly(all.rows(), kMostFigureRows));
  }

  absl::StatusOr<Table> Band(const Abscissa& abscissa,
                             v1::PredictOptions::Quantity quantity) const {
    v1::PredictOptions options;
    options.set_quantity(quantity);
    ASSIGN_OR_RETURN(const Predictor predictor,
                     GaussianPredictor(model_, term_, options, abscissa.band_rows, execution_));
    ASSIGN_OR_RETURN(const Table all, RunPredictor(predictor, options, points_, kMostFigurePoints,
                                                   execution_, ModelLimits().bytes));
    return Table{
        {{"x", abscissa.of_band}, *all.Find("q05"), *all.Find("median"), *all.Find("q95")}};
  }

  const Model& model_;
  size_t term_;
  const v1::GaussianTerm& spec_;
  KeptRows data_;
  PredictionPoints points_;
  const Execution& execution_;
};

}  // namespace

absl::StatusOr<std::vector<GaussianFigure>> GaussianFigures(const Model& model,
                                                            PredictionPoints points,
                                                            const Execution& execution) {
  std::vector<GaussianFigure> figures;
  for (int term = 0; term < model.spec().terms_size() && !points.empty(); ++term) {
    if (!model.spec().terms(term).has_gaussian()) continue;
    ASSIGN_OR_RETURN(KeptRows data, GaussianData(model, term, execution));
    const FigureMaker maker(model, term, std::move(data), points, execution);
    ASSIGN_OR_RETURN(const std::vector<Abscissa> choices, maker.Abscissas());
    // A mean function can be undefined between the data, as offset[survey] is.
    for (const Abscissa& abscissa : choices) {
      absl::StatusOr<GaussianFigure> figure = maker.Make(abscissa);
      RETURN_IF_ERROR(execution.status());
      if (!figure.ok()) continue;
      figures.push_back(*std::move(figure));
      break;
    }
  }
  return figures;
}

}  // namespace steelyard
