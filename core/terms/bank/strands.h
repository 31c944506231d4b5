// How weighted rows lie in memory, so that summing them by group takes no scatter and no sum
// across lanes.
//
// A strand is a run of rows of one group. kLanes strands of about equal length lie side by side as
// a bundle, each down its own lane, so one vector holds a row of each and vertical sums give
// their totals. A large group has several strands, which keeps the padding and the blocks small.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace steelyard {

// Stands for the row at a position that holds none, and for the group of a row that has none.
inline constexpr uint32_t kPadding = std::numeric_limits<uint32_t>::max();
inline constexpr uint32_t kNoGroup = std::numeric_limits<uint32_t>::max();

struct Strands {
  // Strand number bundle * kLanes + lane has its row number i at position
  // starts[bundle] + i * kLanes + lane. The last start is the end.
  std::vector<size_t> starts = {0};
  // Of each strand. Lengths never increase within a bundle.
  std::vector<double> lengths = {};
  std::vector<uint32_t> groups = {};
  // Each group's first strand, and the other strands that have rows.
  std::vector<uint32_t> leaders;
  std::vector<uint32_t> followers = {};
  // Strands whose weights are subtracted.
  std::vector<uint32_t> negatives = {};
  // The first bundle of each block of work, and then the number of bundles.
  std::vector<size_t> blocks = {0};
  // The row of its table at each position, or kPadding.
  std::vector<uint32_t> rows = {};
  // If set, each block is one bundle of one group, and has its padding at its end.
  bool one_group_a_block;

  Strands(size_t group_count, bool one_group_a_block)
      : leaders(group_count, kPadding), one_group_a_block(one_group_a_block) {}

  // Lays out more rows, in blocks of their own. Those whose group is kNoGroup are left out.
  // Each block will have up to `totals` sums for the gradient.
  void Append(std::span<const uint32_t> table_rows, std::span<const uint32_t> group_of_row,
              size_t totals);

  size_t size() const { return lengths.size(); }
  size_t block_count() const { return blocks.size() - 1; }
  size_t bytes() const;
};

}  // namespace steelyard
