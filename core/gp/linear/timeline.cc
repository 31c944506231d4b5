#include "core/gp/linear/timeline.h"

#include <algorithm>
#include <numeric>

#include "core/base/numbers.h"
#include "core/gp/kernels/transitions.h"

namespace steelyard::gp {
namespace {

// An input beside its row spares a cache miss on each comparison.
struct KeyedRow {
  double input;
  uint32_t row;
};

// A natural merge sort, which is stable.
void MergeRuns(std::vector<KeyedRow>& rows) {
  std::vector<size_t> starts = {0};
  for (size_t i = 1; i < rows.size(); ++i) {
    if (rows[i].input < rows[i - 1].input) starts.push_back(i);
  }
  std::vector<KeyedRow> merged(rows.size());
  while (starts.size() > 1) {
    const auto start = [&](size_t run) {
      return rows.begin() + (run < starts.size() ? starts[run] : rows.size());
    };
    for (size_t run = 0; run < starts.size(); run += 2) {
      std::ranges::merge(start(run), start(run + 1), start(run + 1), start(run + 2),
                         merged.begin() + starts[run], {}, &KeyedRow::input, &KeyedRow::input);
      starts[run / 2] = starts[run];
    }
    starts.resize(DivideUp(starts.size(), 2));
    rows.swap(merged);
  }
}

}  // namespace

Timeline::Timeline(std::span<const double> inputs, std::span<const std::vector<uint32_t>> series,
                   size_t lanes)
    : lanes(lanes) {
  size_t longest = 0;
  for (const std::vector<uint32_t>& rows : series) longest = std::max(longest, rows.size());
  std::vector<KeyedRow> rows;
  for (size_t lane = 0; lane < series.size(); ++lane) {
    rows.resize(series[lane].size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = {inputs[series[lane][i]], series[lane][i]};
    if (!std::ranges::is_sorted(rows, {}, &KeyedRow::input)) MergeRuns(rows);
    // Only now, so that these can take the memory that sorting gave back.
    order.resize(longest * lanes, kPadding);
    steps.resize(RoundUp(order.size(), kTileSteps));
    for (size_t i = 0; i < rows.size(); ++i) {
      order[i * lanes + lane] = rows[i].row;
      if (i > 0) steps[(i - 1) * lanes + lane] = rows[i].input - rows[i - 1].input;
    }
    padded = padded || rows.size() < longest || series.size() < lanes;
  }
}

std::vector<uint32_t> AllRows(size_t rows) {
  std::vector<uint32_t> all(rows);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace steelyard::gp
