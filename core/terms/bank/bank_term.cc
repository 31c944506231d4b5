#include "core/terms/bank/bank_term.h"

#include <algorithm>
#include <cmath>

#include "core/base/thinning.h"

namespace steelyard {
namespace {

// More points would only blacken a scatter plot.
constexpr size_t kMostScattered = 1500;

// A row that the proposal could not have drawn would weigh infinitely much at every point.
absl::Status CheckProposal(const Graph& graph, NodeId log_proposal, const KeptRows& rows,
                           const TermContext& context) {
  if (graph[log_proposal].varies_by_point()) return absl::OkStatus();
  const std::vector<double> values =
      EvaluateColumn(graph, log_proposal, rows.rows(), context.execution);
  const auto bad = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
  if (bad == values.end()) return absl::OkStatus();
  return (context.key / "log_proposal")
      .Error("is ", *bad, " for ", rows.Name(rows.indices[bad - values.begin()]),
             ", so it is not the density that the bank was drawn from");
}

KeptRows SampleOf(const KeptRows& table, std::span<const uint32_t> rows) {
  KeptRows sample{.name = table.name, .table = table.table};
  for (const uint32_t i : SpreadEvenly(rows.size(), kMostScattered)) {
    if (rows[i] != kPadding) sample.indices.push_back(rows[i]);
  }
  return sample;
}

}  // namespace

absl::StatusOr<GroupedSum::Source> ReadBank(const v1::Reweighting& spec, const KeptRows& table,
                                            std::vector<uint32_t> groups,
                                            const TermContext& context) {
  GroupedSum::Source bank{&table, std::move(groups), "log_density - log_proposal"};
  ASSIGN_OR_RETURN(const NodeId log_density,
                   context.Bind(bank.graph, "log_density", spec.log_density(), &table));
  ASSIGN_OR_RETURN(const NodeId log_proposal,
                   context.Bind(bank.graph, "log_proposal", spec.log_proposal(), &table));
  RETURN_IF_ERROR(CheckProposal(bank.graph, log_proposal, RowsInBins(table, bank.groups), context));
  bank.log_weight = bank.graph.Subtract(log_density, log_proposal);
  return bank;
}

std::vector<Histogram> BankTerm::Project(std::optional<std::span<const double>> point,
                                         const Execution& execution) const {
  const GroupWeights weights = point ? Weigh(*point, execution) : GroupWeights();
  const std::vector<double> expected = point ? ExpectedCounts(weights) : std::vector<double>();
  std::vector<Histogram> histograms;
  for (const Axis& axis : grid().axes)
    histograms.push_back({.axis = axis, .matched = histograms.size() < matched_axes_});
  for (size_t i = 0; i < groups().size(); ++i) {
    const std::vector<size_t> places = grid().Locate(groups()[i].cell);
    for (size_t axis = 0; axis < places.size(); ++axis) {
      Histogram& histogram = histograms[axis];
      histogram.observed[places[axis]] += groups()[i].data;
      histogram.bank_rows[places[axis]] += groups()[i].rows;
      if (!point) continue;
      histogram.expected[places[axis]] += expected[i];
      histogram.variance[places[axis]] += expected[i] * expected[i] * weights.spread[i];
    }
  }

  for (const ShownColumn& column : columns_) {
    Histogram& histogram = histograms.emplace_back(Histogram{column.axis});
    for (const uint32_t row : data_.indices) {
      const uint32_t bin = FindBin(column.axis.edges, column.of_data->numbers[row]);
      if (bin != kNoGroup) ++histogram.observed[bin];
    }
  }
  if (!point || columns_.empty() || execution.stopped()) return histograms;
  VisitShares(*point, weights, [&](const Shares& tile) {
    for (size_t c = 0; c < columns_.size(); ++c) {
      Histogram& histogram = histograms[grid().axes.size() + c];
      for (size_t i = 0; i < tile.rows.size(); ++i) {
        if (tile.rows[i] == kPadding) continue;
        const uint32_t bin =
            FindBin(histogram.axis.edges, columns_[c].of_bank->numbers[tile.rows[i]]);
        if (bin == kNoGroup) continue;
        const double count = tile.shares[i] * expected[tile.groups[i]];
        histogram.expected[bin] += count;
        histogram.variance[bin] += count * count;
        ++histogram.bank_rows[bin];
      }
    }
  });
  return histograms;
}

absl::StatusOr<Figure> BankTerm::Draw(Draws draws, const Execution& execution) const {
  Figure figure{.histograms = Project(draws.front(), execution)};
  const KeptRows data = SampleOf(data_, data_.indices);
  const KeptRows bank = SampleOf(banks().front().table, RowsOf(0));
  for (size_t i = 0; i < figure.histograms.size(); ++i) {
    Histogram& histogram = figure.histograms[i];
    if (histogram.axis.edges.empty()) continue;
    if (i >= grid().axes.size()) {
      const ShownColumn& column = columns_[i - grid().axes.size()];
      for (const uint32_t row : data.indices)
        histogram.data_sample.push_back(column.of_data->numbers[row]);
      for (const uint32_t row : bank.indices)
        histogram.bank_sample.push_back(column.of_bank->numbers[row]);
      continue;
    }
    const auto along_axis = [&](const KeptRows& rows) {
      return rows.Evaluate(scope_.key, histogram.axis.on, scope_.scope, "an axis", execution);
    };
    ASSIGN_OR_RETURN(histogram.data_sample, along_axis(data));
    ASSIGN_OR_RETURN(histogram.bank_sample, along_axis(bank));
  }
  return figure;
}

}  // namespace steelyard
