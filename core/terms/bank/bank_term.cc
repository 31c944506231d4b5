#include "core/terms/bank/bank_term.h"

#include <algorithm>
#include <cmath>

#include "core/base/thinning.h"

namespace steelyard {
namespace {

// More points would only blacken a scatter plot.
constexpr size_t kMostScattered = 1500;

KeptRows SampleOf(const KeptRows& table, std::span<const uint32_t> rows) {
  KeptRows sample{.name = table.name, .table = table.table};
  for (const uint32_t i : SpreadEvenly(rows.size(), kMostScattered)) {
    if (rows[i] != kPadding) sample.indices.push_back(rows[i]);
  }
  return sample;
}

}  // namespace

void BankTerm::VisitData(std::optional<std::span<const double>>,
                         absl::FunctionRef<void(uint32_t, double)> visit) const {
  for (const uint32_t row : data_.indices) visit(row, 1);
}

std::vector<std::vector<double>> BankTerm::ExpectedOfBanks(std::span<const double> point,
                                                           const Execution& execution) const {
  const GroupWeights weights = Weigh(point, execution);
  const std::vector<double> expected = ExpectedCounts(weights);
  std::vector counts(banks().size(), std::vector<double>(expected.size()));
  VisitShares(point, weights, [&](const Shares& tile) {
    for (size_t i = 0; i < tile.rows.size(); ++i)
      counts[tile.bank][tile.groups[i]] += tile.shares[i] * expected[tile.groups[i]];
  });
  return counts;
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

  if (columns_.empty()) return histograms;
  for (const ShownColumn& column : columns_) histograms.push_back({column.axis});
  VisitData(point, [&](uint32_t row, double count) {
    for (size_t c = 0; c < columns_.size(); ++c) {
      const uint32_t bin = FindBin(columns_[c].axis.edges, columns_[c].of_data->numbers[row]);
      if (bin != kNoGroup) histograms[grid().axes.size() + c].observed[bin] += count;
    }
  });
  if (!point || execution.stopped()) return histograms;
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

absl::StatusOr<std::vector<Finding>> BankTerm::Check(const CheckContext& context) const {
  return CheckBinned(ToCheck(data_), context);
}

absl::StatusOr<Figure> BankTerm::Draw(Draws draws, const Execution& execution) const {
  Figure figure{.histograms = Project(draws.front(), execution)};
  const auto of_banks = banks().size() > 1 ? ExpectedOfBanks(draws.front(), execution)
                                           : std::vector<std::vector<double>>();
  for (size_t bank = 0; bank < of_banks.size(); ++bank) {
    for (Histogram& histogram : figure.histograms)
      histogram.components.emplace_back(banks()[bank].component, histogram.axis.size());
    for (size_t i = 0; i < groups().size(); ++i) {
      const std::vector<size_t> places = grid().Locate(groups()[i].cell);
      for (size_t axis = 0; axis < places.size(); ++axis)
        figure.histograms[axis].components.back().second[places[axis]] += of_banks[bank][i];
    }
  }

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
