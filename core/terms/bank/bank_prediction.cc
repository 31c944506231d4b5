// The predictions of a term with a bank, which are certain given the parameters.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/model/blocks.h"
#include "core/terms/bank/bank_term.h"

namespace steelyard {
namespace {

Table BinPlaces(const Grid& grid, std::span<const Group> bins) {
  Table places;
  for (size_t index = 0; index < grid.axes.size(); ++index) {
    const Axis& axis = grid.axes[index];
    std::vector<uint32_t> cells;
    for (const Group& bin : bins) cells.push_back(grid.Locate(bin.cell)[index]);
    if (axis.edges.empty()) {
      places.columns.push_back(LabelColumn(axis.on, axis.levels, std::move(cells)));
      continue;
    }
    for (const int side : {0, 1}) {
      Column& edge = places.columns.emplace_back(Column{axis.on + (side == 0 ? "_low" : "_high")});
      for (const uint32_t cell : cells) edge.numbers.push_back(axis.edges[cell + side]);
    }
  }
  Column& observed = places.columns.emplace_back(Column{"observed"});
  for (const Group& bin : bins) observed.numbers.push_back(bin.data);
  return places;
}

// The bins of each histogram, one after another.
Table ProjectionPlaces(std::span<const Histogram> histograms) {
  std::vector<std::string> labels;
  std::vector<uint32_t> codes;
  Column low{"low"};
  Column high{"high"};
  Column observed{"observed"};
  for (const Histogram& histogram : histograms) {
    const Axis& axis = histogram.axis;
    for (size_t bin = 0; bin < axis.size(); ++bin) {
      const std::string label =
          axis.edges.empty() ? Cat(axis.on, " = ", axis.levels[bin]) : axis.on;
      if (labels.empty() || labels.back() != label) labels.push_back(label);
      codes.push_back(labels.size() - 1);
      low.numbers.push_back(axis.edges.empty() ? kNaN : axis.edges[bin]);
      high.numbers.push_back(axis.edges.empty() ? kNaN : axis.edges[bin + 1]);
      observed.numbers.push_back(histogram.observed[bin]);
    }
  }
  return {{LabelColumn("component", std::move(labels), std::move(codes)), low, high, observed}};
}

}  // namespace

Predictor BankTerm::CertainPredictor(size_t rows, std::function<Table()> places,
                                     Values values) const {
  return {.rows = rows,
          .places = std::move(places),
          .work_bytes = static_cast<double>(evaluation_bytes()),
          .at = [this, values = std::move(values)](
                    std::span<const double> point, std::span<Random> streams,
                    const Execution& execution) -> absl::StatusOr<Prediction> {
            const std::vector<double> found = values(point, execution);
            RETURN_IF_ERROR(execution.status());
            if (!AllFinite(found)) return BadInput(GroupedSum::Explain(point));
            return Prediction::Certain(found, streams.size());
          }};
}

Predictor BankTerm::HistogramPredictor() const {
  return CertainPredictor(
      groups().size(), [this] { return BinPlaces(grid(), groups()); },
      [this](auto point, const Execution& execution) {
        return ExpectedCounts(Weigh(point, execution));
      });
}

Predictor BankTerm::ProjectionsPredictor() const {
  const Table places = ProjectionPlaces(Project(std::nullopt, {}));
  return CertainPredictor(
      places.rows(), [places] { return places; },
      [this](auto point, const Execution& execution) {
        std::vector<double> counts;
        for (const Histogram& histogram : Project(point, execution))
          counts.insert(counts.end(), histogram.expected.begin(), histogram.expected.end());
        return counts;
      });
}

// For each bank row in the likelihood, in the table's order: the count of data that it stands for.
Predictor BankTerm::WeightsPredictor() const {
  const auto in_order = [this](const std::vector<double>& of_table) {
    std::vector<bool> used(of_table.size());
    for (const uint32_t row : RowsOf(0)) {
      if (row != kPadding) used[row] = true;
    }
    std::vector<double> values;
    for (size_t row = 0; row < used.size(); ++row) {
      if (used[row]) values.push_back(of_table[row]);
    }
    return values;
  };
  const size_t table_rows = banks().front().table.table->rows();
  Predictor predictor = CertainPredictor(
      RowsOf(0).size() - std::ranges::count(RowsOf(0), kPadding),
      [=] {
        std::vector<double> numbers(table_rows);
        std::iota(numbers.begin(), numbers.end(), 0);
        return Table{{{"row", in_order(numbers)}}};
      },
      [=, this](auto point, const Execution& execution) {
        const GroupWeights weights = Weigh(point, execution);
        const std::vector<double> expected = ExpectedCounts(weights);
        std::vector<double> counts(table_rows);
        VisitShares(point, weights, [&](const Shares& tile) {
          for (size_t i = 0; i < tile.rows.size(); ++i) {
            if (tile.rows[i] != kPadding)
              counts[tile.rows[i]] = tile.shares[i] * expected[tile.groups[i]];
          }
        });
        return in_order(counts);
      });
  predictor.work_bytes += 2.0 * table_rows * sizeof(double);
  return predictor;
}

absl::StatusOr<Predictor> BankTerm::MakePredictor(const v1::PredictOptions& options,
                                                  const KeptRows* inputs, const Execution&) const {
  if (inputs != nullptr) return BadInput("a term with a bank takes no table of inputs");
  return options.quantity() == v1::PredictOptions::WEIGHTS ? WeightsPredictor()
                                                           : HistogramPredictor();
}

}  // namespace steelyard
