// How a binned bank lies in memory, so that a histogram takes no scatter and no sum across lanes.
//
// A strand is a run of rows of one bin. kLanes strands of about equal length lie side by side as
// a bundle, each down its own lane, so one vector holds a row of each and vertical sums give
// their totals. A large bin has several strands, which keeps the padding and the blocks small.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/terms/bank/binning.h"

namespace steelyard {

struct Strands {
  // Strand number bundle * kLanes + lane has its row number i at position
  // starts[bundle] + i * kLanes + lane. The last start is the end.
  std::vector<size_t> starts;
  // Of each strand. They never increase. Strands that only fill the last bundle are empty, in bin
  // 0.
  std::vector<double> lengths;
  std::vector<uint32_t> bins;

  // Each bin's first strand, and the strands that are not the first of their bin.
  std::vector<uint32_t> leaders;
  std::vector<uint32_t> followers;

  // The first bundle of each block of work, and then the number of bundles.
  std::vector<size_t> blocks;

  size_t size() const { return lengths.size(); }
  size_t bytes() const;
};

// Lays out `rows`, whose bins are `bin_of_row`. Sets `order` to the row at each position, or
// kPadding.
Strands MakeStrands(std::span<const Bin> bins, std::span<const uint32_t> bin_of_row,
                    std::span<const uint32_t> rows, std::vector<uint32_t>& order);

}  // namespace steelyard
