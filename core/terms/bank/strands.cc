#include "core/terms/bank/strands.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/model/blocks.h"

namespace steelyard {
namespace {

// The padding is under kLanes of the longest strands, which this keeps to 3% of the rows.
constexpr size_t kFewestStrands = 256;

// Rows of one group, which fill one strand or one whole bundle.
struct Run {
  uint32_t group = 0;
  size_t length = 0;
};

}  // namespace

void Strands::Append(std::span<const uint32_t> table_rows, std::span<const uint32_t> group_of_row,
                     size_t totals) {
  std::vector<size_t> counts(leaders.size());
  for (const uint32_t group : group_of_row) {
    if (group != kNoGroup) ++counts[group];
  }
  const size_t total = std::accumulate(counts.begin(), counts.end(), size_t{0});
  if (total == 0) return;
  const size_t block_rows = RowsOfABlock(total, totals);
  const size_t lanes_of_a_run = one_group_a_block ? kLanes : 1;
  const size_t longest = one_group_a_block
                             ? block_rows
                             : std::clamp<size_t>(total / kFewestStrands, 1, block_rows / kLanes);
  std::vector<Run> runs;
  for (uint32_t group = 0; group < counts.size(); ++group) {
    for (size_t done = 0; done < counts[group]; done += longest)
      runs.push_back({group, std::min(longest, counts[group] - done)});
  }
  std::ranges::stable_sort(runs, std::greater(), &Run::length);
  runs.resize(RoundUp(runs.size(), kLanes / lanes_of_a_run));

  // The position at which each of a group's runs begins.
  std::vector<std::vector<size_t>> firsts(counts.size());
  for (const Run& run : runs) {
    const size_t lane = size() % kLanes;
    if (lane == 0) {
      const size_t in_block = starts.back() - starts[blocks.back()];
      if (in_block >= (one_group_a_block ? 1 : block_rows)) blocks.push_back(size() / kLanes);
      starts.push_back(starts.back() + DivideUp(run.length, lanes_of_a_run) * kLanes);
    }
    if (run.length > 0) firsts[run.group].push_back(starts[size() / kLanes] + lane);
    for (size_t i = 0; i < lanes_of_a_run; ++i) {
      const size_t length = (run.length + lanes_of_a_run - 1 - i) / lanes_of_a_run;
      if (length > 0)
        (leaders[run.group] == kPadding ? leaders[run.group] : followers.emplace_back()) = size();
      groups.push_back(run.group);
      lengths.push_back(length);
    }
  }
  blocks.push_back(size() / kLanes);

  rows.resize(starts.back(), kPadding);
  std::vector<size_t> placed(counts.size());
  for (size_t i = 0; i < table_rows.size(); ++i) {
    const uint32_t group = group_of_row[i];
    if (group == kNoGroup) continue;
    const size_t number = placed[group]++;
    rows[firsts[group][number / longest] + number % longest * (kLanes / lanes_of_a_run)] =
        table_rows[i];
  }
}

size_t Strands::bytes() const {
  return starts.size() * sizeof(size_t) + size() * (sizeof(double) + 2 * sizeof(uint32_t)) +
         rows.size() * sizeof(uint32_t);
}

}  // namespace steelyard
