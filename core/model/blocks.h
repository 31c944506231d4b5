// Sums over rows that come out the same on any number of threads: the blocks depend only on
// the data, each has its own partial sums, and those are added in order.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <span>

#include "core/base/buffer.h"
#include "core/base/numbers.h"
#include "core/base/parallel.h"
#include "core/formula/runtime/tile_program.h"
#include "core/simd/arrays.h"

namespace steelyard {

// Long enough to pay for a thread's help, and few enough to take no memory to speak of. Each block
// clears and adds its own `totals`, which must not cost more than its rows do.
inline size_t RowsOfABlock(size_t rows, size_t totals) {
  return RoundUp(std::max({16 * kTileRows, rows / 512, 4 * totals}), kTileRows);
}

// Calls body(first, count) for each tile of one block of `rows` rows, as long as it returns true.
template <typename Body>
bool ForEachTileOfBlock(size_t block, size_t rows, size_t totals, Body body) {
  const size_t length = RowsOfABlock(rows, totals);
  return ForEachTile(block * length, std::min(rows, (block + 1) * length), body);
}

// Calls body(block) in parallel, and returns whether it always returned true. A body returns false
// on meeting an undefined value, which spoils the whole sum and can be very slow to compute.
template <typename Body>
bool ForEachBlock(size_t blocks, const Execution& execution, Body body) {
  std::atomic<bool> defined = true;
  execution.For(blocks, [&](size_t block) {
    if (defined && !body(block)) defined = false;
  });
  return defined && !execution.stopped();
}

class BlockSums {
 public:
  // `width` sums for each block, which start at zero.
  BlockSums(size_t blocks, size_t width)
      : blocks_(blocks), width_(width), stride_(RoundUp(width, kLanes)), sums_(blocks * stride_) {
    std::fill_n(sums_.data(), blocks * stride_, 0);
  }

  // And runs body(block, sums) as ForEachBlock does.
  template <typename Body>
  BlockSums(size_t blocks, size_t width, const Execution& execution, Body body)
      : BlockSums(blocks, width) {
    ForEachBlock(blocks, execution, [&](size_t block) { return body(block, (*this)[block]); });
  }

  std::span<double> operator[](size_t block) const {
    return {sums_.data() + block * stride_, width_};
  }

  // Adds the sums of the blocks from `first` up to `end` to those of the first.
  std::span<double> Fold(size_t first, size_t end) const {
    const std::span<double> total = (*this)[first];
    for (size_t block = first + 1; block < end; ++block) AddScaled(1, (*this)[block], total);
    return total;
  }
  std::span<double> Fold() const { return Fold(0, blocks_); }

 private:
  size_t blocks_;
  size_t width_;
  size_t stride_;
  Scratch sums_;
};

}  // namespace steelyard
