// The weights at one point, summed by strand and then by group.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/buffer.h"
#include "core/terms/bank/group_formula.h"
#include "core/terms/bank/strands.h"
#include "core/terms/bank/weights.h"

namespace steelyard {

// Three arrays of working memory, with the room that vector loops need.
class ScratchArrays {
 public:
  explicit ScratchArrays(size_t size);

  double* operator[](size_t index) const { return scratch_.data() + index * stride_; }
  template <typename View>
  View As() const {
    return {(*this)[0], (*this)[1], (*this)[2]};
  }

 private:
  size_t stride_;
  Scratch scratch_;
};

class StrandSums {
 public:
  // `leaders` has the first strand of each group that is wanted. All must outlive this.
  StrandSums(const Strands& strands, std::span<const uint32_t> leaders, Weights kind);

  // Once for each tile of a block in order, on any thread. False on a weight that is not finite.
  bool Add(const StrandTile& tile) const;

  // Then this. False if a weight is undefined, or if plain weights do not serve the first
  // `with_data` groups. Plain weights give a log_total to the first `logs` groups alone.
  bool Finish(size_t with_data, size_t logs) const;

  // In the order of the leaders.
  GroupFormula::Arrays arrays() const;

  // What turns each row's weight into its adjoint, given the derivatives by log_total and spread.
  // It takes the memory of the strands' sums.
  ShareFactors Factors(const double* by_log_total, const double* by_spread) const;

 private:
  void JoinFollowers() const;

  const Strands& strands_;
  std::span<const uint32_t> leaders_;
  Weights kind_;
  ScratchArrays of_strands_;
  ScratchArrays of_groups_;
};

}  // namespace steelyard
