#include "core/terms/bank/bank_term.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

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

std::string NameSlice(const Axis& axis, size_t first, size_t width) {
  const size_t end = std::min(first + width, axis.size());
  if (!axis.edges.empty())
    return Cat(axis.on, " from ", axis.edges[first], " to ", axis.edges[end]);
  if (end == first + 1) return Cat(axis.on, " = ", axis.levels[first]);
  return Cat(axis.on, " from ", axis.levels[first], " to ", axis.levels[end - 1]);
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

std::vector<Histogram> BankTerm::ProjectWithinStrata(std::span<const double> point,
                                                     const Execution& execution) const {
  constexpr size_t kMostSlices = 6;
  const std::vector<Axis>& axes = grid().axes;
  if (matched_axes_ == 0 || matched_axes_ == axes.size()) return {};
  const GroupWeights weights = Weigh(point, execution);
  const std::vector<double> expected = ExpectedCounts(weights);
  std::map<std::array<size_t, 3>, Histogram> slices;
  for (size_t i = 0; i < groups().size(); ++i) {
    const std::vector<size_t> places = grid().Locate(groups()[i].cell);
    for (size_t stratum = 0; stratum < matched_axes_; ++stratum) {
      const size_t width = DivideUp(axes[stratum].size(), kMostSlices);
      const size_t first = places[stratum] / width * width;
      for (size_t axis = matched_axes_; axis < axes.size(); ++axis) {
        const std::array key = {stratum, axis, first};
        if (!slices.contains(key))
          slices.emplace(
              key, Histogram{.axis = axes[axis], .within = NameSlice(axes[stratum], first, width)});
        Histogram& histogram = slices.at(key);
        histogram.observed[places[axis]] += groups()[i].data;
        histogram.bank_rows[places[axis]] += groups()[i].rows;
        histogram.expected[places[axis]] += expected[i];
        histogram.variance[places[axis]] += expected[i] * expected[i] * weights.spread[i];
      }
    }
  }
  std::vector<Histogram> histograms;
  histograms.reserve(slices.size());
  for (auto& [key, histogram] : slices) histograms.push_back(std::move(histogram));
  return histograms;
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
  std::ranges::move(ProjectWithinStrata(draws.front(), execution),
                    std::back_inserter(figure.histograms));
  return figure;
}

}  // namespace steelyard
