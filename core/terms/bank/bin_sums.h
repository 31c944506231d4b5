// A binned bank's weights at one point, summed by strand and then by bin.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/buffer.h"
#include "core/formula/runtime/row_function.h"
#include "core/terms/bank/bin_statistic.h"
#include "core/terms/bank/strands.h"
#include "core/terms/bank/weights.h"

namespace steelyard {

// Three arrays of working memory, with the room that vector loops need.
class Triple {
 public:
  explicit Triple(size_t size);

  double* operator[](size_t index) const { return scratch_.data() + index * stride_; }
  template <typename View>
  View As() const {
    return {(*this)[0], (*this)[1], (*this)[2]};
  }

 private:
  size_t stride_;
  Scratch scratch_;
};

// Hands each tile of a block, with its weights, to `body`, as long as that returns true.
template <typename Body>
bool ForEachStrandTile(const Strands& strands, size_t block, Weights kind,
                       RowFunction::Tiles& tiles, Body body) {
  size_t bundle = strands.blocks[block];
  return ForEachTile(strands.starts[bundle], strands.starts[strands.blocks[block + 1]],
                     [&](size_t first, size_t count) {
                       tiles.Forward(first, count);
                       return body({strands, bundle, first, kind, {tiles.output(0), count}});
                     });
}

class BinSums {
 public:
  // `leaders` has the first strand of each bin that is wanted. All must outlive this.
  BinSums(const Strands& strands, std::span<const uint32_t> leaders, Weights kind);

  // Once for each block, on any thread. False if it meets a weight that is not finite.
  bool Add(const RowFunction::Point& at, size_t block) const;

  // Then this. False if a weight is undefined, or if plain weights do not serve the first
  // `with_data` bins.
  bool Finish(size_t with_data) const;

  // In the order of the leaders.
  BinStatistic::Arrays arrays() const;

  // What turns each row's weight into its adjoint, given the derivatives by log_total and spread.
  // It takes the memory of the strands' sums.
  ShareFactors Factors(const double* by_log_total, const double* by_spread) const;

 private:
  void JoinFollowers() const;

  const Strands& strands_;
  std::span<const uint32_t> leaders_;
  Weights kind_;
  Triple of_strands_;
  Triple of_bins_;
};

}  // namespace steelyard
