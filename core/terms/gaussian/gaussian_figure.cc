// A Gaussian term's data, with bands for its mean function and its process.

#include <algorithm>
#include <cmath>

#include <array>
#include "core/base/thinning.h"
#include "core/terms/gaussian/gaussian_term.h"

namespace steelyard {
namespace {

// Error bars change little over a posterior.
constexpr size_t kMostDrawsOfErrors = 100;
// A page is not so many pixels wide, and a smooth curve needs about a tenth of that.
constexpr size_t kMostFigureRows = 2000;
constexpr size_t kFewestGridSteps = 200;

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
  const size_t steps =
      std::clamp<size_t>(2 * data.indices.size(), kFewestGridSteps, kMostFigureRows);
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

}  // namespace

std::vector<double> GaussianTerm::ErrorBars(Draws draws) const {
  std::vector<double> errors = fixed_variances_;
  errors.resize(rows());
  std::vector<double> variances(rows());
  const std::vector<uint32_t> picks = SpreadEvenly(draws.size(), kMostDrawsOfErrors);
  for (const uint32_t pick : picks) {
    of_rows_.Evaluate(draws[pick], std::array<double*, 2>{nullptr, variances.data()});
    for (size_t i = 0; i < rows(); ++i) errors[i] += variances[i] / picks.size();
  }
  for (double& error : errors) error = std::sqrt(error);
  return errors;
}

absl::StatusOr<Figure> GaussianTerm::Draw(Draws draws, const Execution& execution) const {
  const auto of_data = [&](const std::string& formula) {
    return data_.Evaluate(scope_.key, formula, scope_.scope, "data", execution);
  };
  // Each that could serve, the best first.
  std::vector<Abscissa> choices;
  ASSIGN_OR_RETURN(const std::vector<size_t> read, ColumnsRead(data_, /*with_mean=*/true));
  if (read.size() == 1 && !data_.table->columns[read[0]].has_text())
    choices.push_back(OnAGrid(data_.table->columns[read[0]], data_));
  if (spec_.x_size() == 1) {
    ASSIGN_OR_RETURN(std::vector<double> x, of_data(spec_.x(0)));
    choices.push_back(AtTheData(spec_.x(0), std::move(x), data_));
  }

  for (const Abscissa& abscissa : choices) {
    const auto band = [&](const char* name, Quantity quantity) -> absl::StatusOr<SeriesPlot::Band> {
      v1::PredictOptions options;
      options.set_quantity(quantity);
      ASSIGN_OR_RETURN(Predictor predictor, MakePredictor(options, &abscissa.band_rows, execution));
      return SeriesPlot::Band{name, abscissa.of_band, std::move(predictor)};
    };
    // A mean function can be undefined between the data, as offset[survey] is.
    const absl::StatusOr<SeriesPlot::Band> mean = band("mean function", v1::PredictOptions::MEAN);
    if (!mean.ok() || !mean->predictor.at(draws.front(), {}, execution).ok()) continue;

    ASSIGN_OR_RETURN(std::vector<double> y, of_data(spec_.y()));
    const Table all{{{"x", abscissa.of_data}, {"y", std::move(y)}, {"sd", ErrorBars(draws)}}};
    SeriesPlot plot{
        abscissa.label, spec_.y(), all.Select(SpreadEvenly(rows(), kMostFigureRows)), {*mean}};
    if (!spec_.kernel().empty()) {
      ASSIGN_OR_RETURN(plot.bands.emplace_back(),
                       band("with the process", v1::PredictOptions::LATENT));
    }
    return Figure{.series = {std::move(plot)}};
  }
  return Figure();
}

}  // namespace steelyard
