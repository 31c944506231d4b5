#include "core/terms/bank/strand_sums.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/formula/transform/exponential.h"

namespace steelyard {

ScratchArrays::ScratchArrays(size_t size)
    : stride_(RoundUp(size, kLanes) + kLanes), scratch_(3 * stride_) {
  for (size_t i = 0; i < 3; ++i) std::fill((*this)[i] + size, (*this)[i] + stride_, 1);
}

StrandSums::StrandSums(const Strands& strands, std::span<const uint32_t> leaders, Weights kind)
    : strands_(strands),
      leaders_(leaders),
      kind_(kind),
      of_strands_(strands.size()),
      of_groups_(leaders.size()) {}

bool StrandSums::Add(const StrandTile& tile) const {
  const auto sums = of_strands_.As<WeightSums>();
  const size_t first_strand = tile.bundle * kLanes;
  SumStrands(tile, sums);
  return std::isfinite(sums.sum[first_strand]);
}

void StrandSums::JoinFollowers() const {
  const auto [shift, sum, squares] = of_strands_.As<WeightSums>();
  for (const uint32_t from : strands_.followers) {
    const uint32_t to = strands_.leaders[strands_.groups[from]];
    if (kind_ == Weights::kPlain) {
      sum[to] += sum[from];
      squares[to] += squares[from];
      continue;
    }
    const auto [light, heavy] = shift[from] > shift[to] ? std::pair(to, from) : std::pair(from, to);
    const double scale = std::exp(shift[light] - shift[heavy]);
    shift[to] = shift[heavy];
    sum[to] = sum[heavy] + scale * sum[light];
    squares[to] = squares[heavy] + scale * scale * squares[light];
  }
}

bool StrandSums::Finish(size_t with_data, size_t logs) const {
  const auto of_strands = of_strands_.As<WeightSums>();
  for (const uint32_t strand : strands_.negatives) of_strands.sum[strand] *= -1;
  JoinFollowers();
  const auto of_groups = of_groups_.As<WeightSums>();
  // Keeps a group whose plain weights underflow from looking as if it could have none.
  const double least = kind_ == Weights::kPlain ? kUnseenWeight : 0;
  const size_t count = leaders_.size();
  for (size_t i = 0; i < count; ++i) {
    of_groups.sum[i] = of_strands.sum[leaders_[i]] + least;
    of_groups.squares[i] = of_strands.squares[leaders_[i]] + least * least;
  }
  if (!strands_.negatives.empty() && kind_ == Weights::kPlain &&
      std::ranges::min(std::span(of_groups.sum, count)) <= 0) {
    return false;
  }
  const double total = SumOf({of_groups.sum, count});
  if (kind_ == Weights::kLog) {
    for (size_t i = 0; i < count; ++i) of_groups.shift[i] = of_strands.shift[leaders_[i]];
    FinishSums(of_groups, count, count);
    return !std::isnan(total);
  }
  std::fill_n(of_groups.shift, RoundUp(logs, kLanes), 0);
  FinishSums(of_groups, count, logs);
  return IsWellScaled(total) && std::all_of(of_groups.sum, of_groups.sum + with_data, IsWellScaled);
}

GroupFormula::Arrays StrandSums::arrays() const {
  return {.log_total = of_groups_[0],
          .spread = of_groups_[2],
          .total = kind_ == Weights::kPlain ? of_groups_[1] : nullptr};
}

// By a row's log-weight, log_total has the derivative p, and spread 2 p (p - spread). By its plain
// weight w, each is that over w.
ShareFactors StrandSums::Factors(const double* by_log_total, const double* by_spread) const {
  const GroupFormula::Arrays groups = arrays();
  const auto factors = of_strands_.As<ShareFactors>();
  for (size_t i = 0; i < leaders_.size(); ++i) {
    const uint32_t leader = leaders_[i];
    const double share_of_one = groups.total == nullptr ? 1 : 1 / groups.total[i];
    if (groups.total == nullptr) factors.log_total[leader] = groups.log_total[i];
    factors.linear[leader] = (by_log_total[i] - 2 * groups.spread[i] * by_spread[i]) * share_of_one;
    factors.square[leader] = 2 * by_spread[i] * share_of_one * share_of_one;
  }
  for (const uint32_t follower : strands_.followers) {
    const uint32_t leader = strands_.leaders[strands_.groups[follower]];
    factors.log_total[follower] = factors.log_total[leader];
    factors.linear[follower] = factors.linear[leader];
    factors.square[follower] = factors.square[leader];
  }
  for (const uint32_t strand : strands_.negatives) factors.linear[strand] *= -1;
  return factors;
}

}  // namespace steelyard
