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

// Names the bank of each row, if banks have names. They have these many rows, one after another.
Table WithComponents(Table places, std::span<const GroupedSum::Bank> banks,
                     std::span<const size_t> counts) {
  if (banks.front().component.empty()) return places;
  std::vector<std::string> names;
  std::vector<uint32_t> codes;
  for (size_t i = 0; i < banks.size(); ++i) {
    names.push_back(banks[i].component);
    codes.insert(codes.end(), counts[i], i);
  }
  places.columns.insert(places.columns.begin(),
                        LabelColumn("component", std::move(names), std::move(codes)));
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
  const auto places = [this] { return ProjectionPlaces(Project(std::nullopt, {})); };
  return CertainPredictor(places().rows(), places, [this](auto point, const Execution& execution) {
    std::vector<double> counts;
    for (const Histogram& histogram : Project(point, execution))
      counts.insert(counts.end(), histogram.expected.begin(), histogram.expected.end());
    return counts;
  });
}

// The bins again for each bank.
Predictor BankTerm::ComponentsPredictor() const {
  return CertainPredictor(
      banks().size() * groups().size(),
      [this] {
        std::vector<Group> bins;
        for (size_t i = 0; i < banks().size(); ++i)
          bins.insert(bins.end(), groups().begin(), groups().end());
        return WithComponents(BinPlaces(grid(), bins), banks(),
                              std::vector(banks().size(), groups().size()));
      },
      [this](auto point, const Execution& execution) {
        std::vector<double> counts;
        for (const std::vector<double>& own : ExpectedOfBanks(point, execution))
          counts.insert(counts.end(), own.begin(), own.end());
        return counts;
      });
}

// For each bank row in the likelihood, in its table's order: the count of data that it stands for.
Predictor BankTerm::WeightsPredictor() const {
  // Where each bank's table begins, if they are laid end to end.
  std::vector<size_t> starts = {0};
  std::vector<size_t> counts;
  std::vector<bool> used;
  for (size_t bank = 0; bank < banks().size(); ++bank) {
    used.resize(starts.emplace_back(starts.back() + banks()[bank].table.table->rows()));
    counts.push_back(RowsOf(bank).size() - std::ranges::count(RowsOf(bank), kPadding));
    for (const uint32_t row : RowsOf(bank)) {
      if (row != kPadding) used[starts[bank] + row] = true;
    }
  }
  const auto keep_used = [used](std::vector<double> values) {
    size_t kept = 0;
    for (size_t i = 0; i < used.size(); ++i) {
      if (used[i]) values[kept++] = values[i];
    }
    values.resize(kept);
    return values;
  };
  Predictor predictor = CertainPredictor(
      std::accumulate(counts.begin(), counts.end(), size_t{0}),
      [=, this] {
        std::vector<double> rows(starts.back());
        for (size_t bank = 0; bank < banks().size(); ++bank)
          std::iota(rows.begin() + starts[bank], rows.begin() + starts[bank + 1], 0);
        return WithComponents({{{"row", keep_used(std::move(rows))}}}, banks(), counts);
      },
      [=, this](auto point, const Execution& execution) {
        const GroupWeights weights = Weigh(point, execution);
        const std::vector<double> expected = ExpectedCounts(weights);
        std::vector<double> values(starts.back());
        VisitShares(point, weights, [&](const Shares& tile) {
          for (size_t i = 0; i < tile.rows.size(); ++i) {
            if (tile.rows[i] != kPadding)
              values[starts[tile.bank] + tile.rows[i]] = tile.shares[i] * expected[tile.groups[i]];
          }
        });
        return keep_used(std::move(values));
      });
  predictor.work_bytes += starts.back() * sizeof(double);
  return predictor;
}

std::vector<Term::Quantity> BankTerm::quantities() const {
  std::vector quantities = {v1::PredictOptions::HISTOGRAM, v1::PredictOptions::WEIGHTS};
  if (!banks().front().component.empty()) quantities.push_back(v1::PredictOptions::COMPONENTS);
  return quantities;
}

absl::StatusOr<Predictor> BankTerm::MakePredictor(const v1::PredictOptions& options,
                                                  const KeptRows* inputs, const Execution&) const {
  if (inputs != nullptr) return BadInput("a term with a bank takes no table of inputs");
  if (options.quantity() == v1::PredictOptions::COMPONENTS) return ComponentsPredictor();
  return options.quantity() == v1::PredictOptions::WEIGHTS ? WeightsPredictor()
                                                           : HistogramPredictor();
}

}  // namespace steelyard
