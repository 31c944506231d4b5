#include "core/report/residuals.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/thinning.h"

namespace steelyard {
namespace {

// More points would not show, since a page is fewer pixels wide than this.
constexpr size_t kMostResiduals = 3000;
constexpr size_t kMostTrends = 9;
// A column of numbers is cut into at most kMostTrendBins bins. A column of text with more than
// kMostTrendLevels levels gets no trend.
constexpr size_t kMostTrendBins = 20;
constexpr size_t kMostTrendLevels = 30;

Json PackedSample(std::span<const double> values) {
  std::vector<double> sample;
  for (const size_t i : SpreadEvenly(values.size(), kMostResiduals)) sample.push_back(values[i]);
  return Packed(sample);
}

bool IsNumeric(const Column& column) {
  return !column.has_text() &&
         std::ranges::all_of(column.numbers, [](double x) { return std::isfinite(x); });
}

std::vector<uint32_t> SortedBy(std::vector<uint32_t> rows, const Column& column) {
  std::ranges::stable_sort(rows, {}, [&](uint32_t row) { return column.numbers[row]; });
  return rows;
}

// The column along which the model's values jump about least, as redshift in a Hubble diagram.
const Column* SmoothestColumn(const Residuals& residuals) {
  const Column* smoothest = nullptr;
  double least = kInfinity;
  for (const Column& column : residuals.columns.columns) {
    if (!IsNumeric(column)) continue;
    const std::vector<uint32_t> rows =
        SortedBy(SpreadEvenly(column.numbers.size(), kMostResiduals), column);
    double path = 0;
    double distinct = 0;
    for (size_t i = 1; i < rows.size(); ++i) {
      path += std::abs(residuals.expected[rows[i]] - residuals.expected[rows[i - 1]]);
      distinct += column.numbers[rows[i]] != column.numbers[rows[i - 1]] ? 1 : 0;
    }
    // Dividing by the distinct values keeps a flag from winning just because the table was sorted.
    if (distinct > 0 && path / distinct < least) {
      least = path / distinct;
      smoothest = &column;
    }
  }
  return smoothest;
}

// A bin for each level or value if they are few, and otherwise bins of about equally many rows.
std::vector<std::vector<uint32_t>> BinsOfTrend(const Column& column) {
  std::vector<uint32_t> rows(column.numbers.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<std::vector<uint32_t>> bins;
  if (column.has_text()) {
    bins.resize(column.labels.size());
    for (const uint32_t row : rows) bins[column.codes[row]].push_back(row);
    std::erase(bins, std::vector<uint32_t>());
    if (bins.size() > kMostTrendLevels) bins.clear();
    return bins;
  }
  if (!IsNumeric(column)) return bins;
  const size_t least = DivideUp(rows.size(), kMostTrendBins);
  for (const uint32_t row : SortedBy(std::move(rows), column)) {
    if (bins.empty() ||
        (bins.back().size() >= least && column.numbers[row] != column.numbers[bins.back().back()]))
      bins.emplace_back();
    bins.back().push_back(row);
  }
  return bins;
}

Json DescribeTrend(const Residuals& residuals, const Column& column) {
  const std::vector<std::vector<uint32_t>> bins = BinsOfTrend(column);
  if (bins.size() < 2) return nullptr;
  const bool weighted = std::ranges::min(residuals.sd) > 0;
  Json trend = {{"column", Clipped(column.name)}};
  for (const std::vector<uint32_t>& rows : bins) {
    double weights = 0;
    double sum = 0;
    double place = 0;
    for (const uint32_t row : rows) {
      const double weight = weighted ? std::pow(residuals.sd[row], -2) : 1;
      weights += weight;
      sum += weight * (residuals.observed[row] - residuals.expected[row]);
      place += weight * column.numbers[row];
    }
    if (column.has_text()) trend["names"].push_back(Clipped(column.Cell(rows.front())));
    trend["x"].push_back(column.has_text() ? trend["names"].size() - 1.0 : place / weights);
    trend["y"].push_back(sum / weights);
    trend["sd"].push_back(weighted ? 1 / std::sqrt(weights) : 0);
    trend["rows"].push_back(rows.size());
  }
  return trend;
}

Json DataAlong(const Residuals& residuals, std::span<const double> x) {
  return {{"x", PackedSample(x)},
          {"y", PackedSample(residuals.observed)},
          {"sd", PackedSample(residuals.sd)}};
}

}  // namespace

Json DescribeResiduals(const Residuals& residuals) {
  Column counted{"row", std::vector<double>(residuals.observed.size())};
  std::iota(counted.numbers.begin(), counted.numbers.end(), 1);
  const Column* smoothest = SmoothestColumn(residuals);
  const Column& along = smoothest == nullptr ? counted : *smoothest;
  Json described = DataAlong(residuals, along.numbers);
  described.update({{"label", Clipped(residuals.label)},
                    {"along", Clipped(along.name)},
                    {"expected", PackedSample(residuals.expected)},
                    {"binned", Json::array()}});
  for (const Column& column : residuals.columns.columns) {
    if (described["binned"].size() == kMostTrends) break;
    if (Json trend = DescribeTrend(residuals, column); !trend.is_null())
      described["binned"].push_back(std::move(trend));
  }
  return described;
}

Json DescribeDataAlong(const Residuals& residuals, const std::string& column) {
  const Column* found = residuals.columns.Find(column);
  return found == nullptr ? Json() : DataAlong(residuals, found->numbers);
}

}  // namespace steelyard
