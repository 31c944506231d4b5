// A Gaussian term's data, with bands for its mean function and its process. Each of a few
// instruments, bands or groups gets a plot of its own.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <ranges>

#include "core/base/thinning.h"
#include "core/gp/linear/timeline.h"
#include "core/model/blocks.h"
#include "core/terms/gaussian/gaussian_term.h"

namespace steelyard {
namespace {

// Error bars change little over a posterior.
constexpr size_t kMostDrawsOfErrors = 100;
// A page is not so many pixels wide, and a smooth curve needs about a tenth of that.
constexpr size_t kMostFigureRows = 2000;
constexpr size_t kFewestGridSteps = 200;
// Each costs a prediction for every draw.
constexpr size_t kMostPlots = 6;

// What a term is drawn against.
struct Abscissa {
  std::string label;
  // For each row of the plot's data.
  std::vector<double> of_data = {};
  // Where the bands are computed, and the abscissa there, which increases.
  KeptRows band_rows = {};
  std::vector<double> of_band = {};
};

// What tells the cells of a column apart.
double CellKey(const Column& column, uint32_t row) {
  if (column.has_text()) return column.codes[row];
  return std::isnan(column.numbers[row]) ? kInfinity : column.numbers[row];
}

}  // namespace

class GaussianTerm::Plotter {
 public:
  Plotter(const GaussianTerm& term, Draws draws, const Execution& execution)
      : term_(term), table_(*term.data_.table), draws_(draws), execution_(execution) {}

  absl::StatusOr<Figure> Draw() {
    const v1::GaussianTerm& spec = term_.spec_;
    ASSIGN_OR_RETURN(read_, term_.ColumnsRead(term_.data_, /*with_mean=*/true));
    ASSIGN_OR_RETURN(y_, Values("y", spec.y()));
    if (spec.x_size() == 1) {
      ASSIGN_OR_RETURN(x_, Values("x", spec.x(0)));
    }
    errors_ = term_.ErrorBars(draws_);
    Figure figure;
    const std::vector<Subset> subsets = Split();
    for (const Subset& subset : subsets) {
      std::string y_label = spec.y();
      for (const size_t column : read_) {
        if (subsets.size() == 1 || Varies(column, subset)) continue;
        const Column& cells = table_.columns[column];
        y_label += Cat(", ", cells.name, " ", cells.Cell(RowOfTable(subset.front())));
      }
      RETURN_IF_ERROR(AddPlot(subset, y_label, figure));
    }
    // A kernel with a negative summand has a likelihood but no prediction.
    if (absl::StatusOr<Residuals> residuals = AtTheBestDraw(); residuals.ok()) {
      figure.residuals.push_back(*std::move(residuals));
    }
    RETURN_IF_ERROR(execution_.status());
    return figure;
  }

 private:
  // Some of the term's rows.
  using Subset = std::vector<uint32_t>;

  uint32_t RowOfTable(uint32_t row) const { return term_.data_.indices[row]; }

  // At the most probable draw.
  absl::StatusOr<std::vector<double>> Values(std::string_view field,
                                             const std::string& formula) const {
    Graph graph;
    ASSIGN_OR_RETURN(const NodeId root, term_.scope_.Bind(graph, field, formula, &term_.data_));
    ASSIGN_OR_RETURN(
        const RowFunction function,
        RowFunction::Build(std::move(graph), {{root}}, term_.data_.rows(), execution_));
    std::vector<double> values(term_.rows());
    function.Evaluate(draws_.front(), {{values.data()}});
    return values;
  }

  // The model is the mean function and, if there is one, the process given the data.
  absl::StatusOr<Residuals> AtTheBestDraw() const {
    v1::PredictOptions options;
    options.set_quantity(term_.spec_.kernel().empty() ? v1::PredictOptions::MEAN
                                                      : v1::PredictOptions::LATENT);
    ASSIGN_OR_RETURN(const Predictor predictor, term_.MakePredictor(options, nullptr, execution_));
    ASSIGN_OR_RETURN(Prediction model, predictor.at(draws_.front(), {}, execution_));
    return Residuals{term_.spec_.y(), y_, std::move(model.means), errors_,
                     SelectCells(table_, read_, term_.data_.indices)};
  }

  bool Varies(size_t column, const Subset& subset) const {
    const auto key = [&](uint32_t row) { return CellKey(table_.columns[column], RowOfTable(row)); };
    return std::ranges::adjacent_find(subset, std::not_equal_to(), key) != subset.end();
  }

  // Splits each subset by `key`, unless that gives more than `most`.
  static void Refine(std::vector<Subset>& subsets, size_t most,
                     absl::FunctionRef<double(uint32_t)> key) {
    std::map<std::pair<size_t, double>, Subset> parts;
    for (size_t i = 0; i < subsets.size(); ++i) {
      for (const uint32_t row : subsets[i]) {
        parts[{i, key(row)}].push_back(row);
        if (parts.size() > most) return;
      }
    }
    subsets.clear();
    for (auto& [place, part] : parts) subsets.push_back(std::move(part));
  }

  // The largest groups, split further by each column that has so few values as to be a label.
  std::vector<Subset> Split() const {
    std::vector<Subset> subsets = {gp::AllRows(term_.rows())};
    if (!term_.groups_.empty()) {
      Refine(subsets, term_.rows(), [&](uint32_t row) { return term_.groups_[row]; });
      std::ranges::stable_sort(subsets, std::greater(), &Subset::size);
      subsets.resize(std::min(subsets.size(), kMostPlots));
    }
    // Each of the groups that are shown may have several labels.
    const size_t most = kMostPlots * subsets.size();
    // The inputs are first in the list, and the least likely to be labels.
    for (const size_t column : std::views::reverse(read_)) {
      const auto key = [&](uint32_t row) {
        return CellKey(table_.columns[column], RowOfTable(row));
      };
      std::vector<Subset> finer = subsets;
      Refine(finer, most, key);
      // What is left must still be drawn against something.
      const auto varies = [&](size_t other) {
        return std::ranges::any_of(finer,
                                   [&](const Subset& subset) { return Varies(other, subset); });
      };
      if (std::ranges::any_of(read_, varies)) subsets = std::move(finer);
    }
    subsets.resize(std::min(subsets.size(), kMostPlots));
    return subsets;
  }

  // When one column says all that the model needs, the bands can be on a grid.
  std::optional<Abscissa> OnAGrid(const Subset& subset) const {
    std::vector<size_t> varying = read_;
    if (read_.size() > 1)
      std::erase_if(varying, [&](size_t column) { return !Varies(column, subset); });
    if (varying.size() != 1 || table_.columns[varying[0]].has_text()) return std::nullopt;
    const Column& column = table_.columns[varying[0]];
    Abscissa abscissa{.label = column.name};
    for (const uint32_t row : subset) abscissa.of_data.push_back(column.numbers[RowOfTable(row)]);
    const auto [low, high] = std::ranges::minmax(abscissa.of_data);
    const size_t steps = std::clamp<size_t>(2 * subset.size(), kFewestGridSteps, kMostFigureRows);
    for (size_t i = 0; i <= steps; ++i) {
      abscissa.of_band.push_back(std::lerp(low, high, static_cast<double>(i) / steps));
    }
    Table grid = SelectCells(table_, read_, Subset(steps + 1, RowOfTable(subset.front())));
    grid.columns[std::ranges::find(read_, varying[0]) - read_.begin()].numbers = abscissa.of_band;
    abscissa.band_rows = KeptRows::All("grid", std::make_shared<const Table>(std::move(grid)));
    return abscissa;
  }

  std::optional<Abscissa> AtTheData(const Subset& subset) const {
    if (x_.empty()) return std::nullopt;
    Abscissa abscissa{.label = term_.spec_.x(0), .of_data = gp::Gather(x_, subset)};
    if (!AllFinite(abscissa.of_data)) return std::nullopt;
    std::vector<uint32_t> order = SpreadEvenly(subset.size(), kMostFigureRows);
    std::ranges::stable_sort(order, {}, [&](uint32_t i) { return abscissa.of_data[i]; });
    abscissa.of_band = gp::Gather(abscissa.of_data, order);
    for (uint32_t& i : order) i = RowOfTable(subset[i]);
    abscissa.band_rows =
        KeptRows::All(term_.data_.name, std::make_shared<const Table>(table_.Select(order)));
    return abscissa;
  }

  absl::StatusOr<SeriesPlot::Band> Band(const char* name, Quantity quantity,
                                        const Abscissa& abscissa) const {
    v1::PredictOptions options;
    options.set_quantity(quantity);
    ASSIGN_OR_RETURN(Predictor predictor,
                     term_.MakePredictor(options, &abscissa.band_rows, execution_));
    return SeriesPlot::Band{name, abscissa.of_band, std::move(predictor)};
  }

  // Against the first abscissa that serves, if any does.
  absl::Status AddPlot(const Subset& subset, const std::string& y_label, Figure& figure) const {
    for (const std::optional<Abscissa>& abscissa : {OnAGrid(subset), AtTheData(subset)}) {
      if (!abscissa) continue;
      std::vector bands = {Band("mean function", v1::PredictOptions::MEAN, *abscissa)};
      if (!term_.spec_.kernel().empty()) {
        bands.push_back(Band("with the process", v1::PredictOptions::LATENT, *abscissa));
      }
      // A formula can be undefined between the data, as offset[survey] is.
      const auto is_defined = [&](const absl::StatusOr<SeriesPlot::Band>& band) {
        return band.ok() && band->predictor.at(draws_.front(), {}, execution_).ok();
      };
      if (!std::ranges::all_of(bands, is_defined)) continue;

      const Table all{{{"x", abscissa->of_data},
                       {"y", gp::Gather(y_, subset)},
                       {"sd", gp::Gather(errors_, subset)}}};
      figure.series.push_back(
          {abscissa->label, y_label, all.Select(SpreadEvenly(subset.size(), kMostFigureRows))});
      for (absl::StatusOr<SeriesPlot::Band>& band : bands)
        figure.series.back().bands.push_back(*std::move(band));
      break;
    }
    return execution_.status();
  }

  const GaussianTerm& term_;
  const Table& table_;
  Draws draws_;
  const Execution& execution_;
  std::vector<size_t> read_;
  // For each row. The first is empty unless the term has one input.
  std::vector<double> x_;
  std::vector<double> y_;
  std::vector<double> errors_;
};

std::vector<double> GaussianTerm::ErrorBars(Draws draws) const {
  std::vector<double> errors(rows());
  std::vector<double> variances(rows());
  std::vector<double> arguments(argument_count_);
  const std::vector<uint32_t> picks = SpreadEvenly(draws.size(), kMostDrawsOfErrors);
  for (const uint32_t pick : picks) {
    of_rows_.Evaluate(draws[pick], std::array<double*, 2>{nullptr, variances.data()});
    arguments_.Evaluate(draws[pick], arguments);
    for (size_t i = 0; i < rows(); ++i) {
      for (const auto& [factor, values] : diagonals_) variances[i] += arguments[factor] * values[i];
      errors[i] += variances[i] / picks.size();
    }
  }
  for (double& error : errors) error = std::sqrt(std::max(error, 0.0));
  return errors;
}

absl::StatusOr<Figure> GaussianTerm::Draw(Draws draws, const Execution& execution) const {
  return Plotter(*this, draws, execution).Draw();
}

}  // namespace steelyard
