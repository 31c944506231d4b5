#include <algorithm>

#include "core/formula/kernels/instruction.h"
#include "core/terms/bank/strands.h"
#include "core/terms/bank/weights.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/terms/bank/weights_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "core/simd/exp_log-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec RelativeWeight(Vec log_weight, Vec shift) {
  return WeightOf((log_weight - shift) * Splat(std::numbers::log2e));
}

// An exponential is a long chain of steps, so several are interleaved.
constexpr size_t kAbreast = 4;
using Abreast = std::array<Vec, kAbreast>;

template <typename Weigh>
HWY_INLINE Abreast WeighAbreast(const double* values, size_t step, Weigh weigh) {
  Abreast weights;
#pragma GCC unroll 4
  for (size_t k = 0; k < kAbreast; ++k) weights[k] = weigh(Get(values + k * step));
  return weights;
}

// Combines `count` vectors that lie `step` apart, in four independent chains.
template <typename Combine>
HWY_INLINE Vec Reduce(const double* values, size_t count, size_t step, Vec start, Combine combine) {
  std::array<Vec, 4> parts = {start, start, start, start};
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; ++k) parts[k] = combine(parts[k], Get(values + (i + k) * step));
  }
  for (; i < count; ++i) parts[0] = combine(parts[0], Get(values + i * step));
  return combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
}

HWY_INLINE Vec LargestDown(const double* values, size_t count, size_t step) {
  return Reduce(values, count, step, Splat(kLogOfNothing),
                [](Vec a, Vec b) HWY_ATTR { return hn::Max(b, a); });
}

// The values after the last whole vector, with `filler` in the other lanes.
HWY_INLINE Vec Tail(std::span<const double> values, double filler) {
  const size_t left = values.size() % kWidth;
  if (left == 0) return Splat(filler);
  return hn::IfThenElse(hn::FirstN(kDoubles, left), Get(values.data() + values.size() - left),
                        Splat(filler));
}

// The part of one vector's worth of strands that lies in one tile.
struct Stretch {
  size_t strand;
  // In the tile, of the first row.
  size_t offset;
  // Rows of each strand in earlier tiles, and in this one.
  size_t before;
  size_t depth;
  // Of those in this one, how many no strand has ended by.
  size_t whole;
  // The rows that each strand has left at the start of this stretch.
  Vec left;
};

template <typename Body>
HWY_INLINE void ForEachStretch(const StrandTile& tile, Body body) {
  const Strands& strands = tile.strands;
  const size_t end = tile.first + tile.values.size();
  for (size_t position = tile.first; position < end;) {
    const size_t bundle_end = strands.starts[tile.bundle + 1];
    const size_t before = (position - strands.starts[tile.bundle]) / kLanes;
    const size_t depth = (std::min(end, bundle_end) - position) / kLanes;
    for (size_t lane = 0; lane < kLanes; lane += kWidth) {
      const size_t strand = tile.bundle * kLanes + lane;
      const auto shortest = static_cast<int64_t>(strands.lengths[strand + kWidth - 1]);
      const size_t whole = std::clamp<int64_t>(shortest - before, 0, depth);
      body(Stretch{strand, position - tile.first + lane, before, depth, whole,
                   Get(&strands.lengths[strand]) - Splat(before)});
    }
    position += depth * kLanes;
    if (position == bundle_end) ++tile.bundle;
  }
}

// Calls body(offset in the tile, k, weights) down a stretch, where k < kAbreast takes turns.
// Padding weighs 0.
template <typename Weigh, typename Body>
HWY_INLINE void ForEachWeight(const StrandTile& tile, const Stretch& stretch, Weigh weigh,
                              Body body) {
  const double* const values = tile.values.data();
  size_t at = stretch.offset;
  for (size_t i = 0; i < stretch.whole / kAbreast; ++i, at += kAbreast * kLanes) {
    const Abreast weights = WeighAbreast(values + at, kLanes, weigh);
#pragma GCC unroll 4
    for (size_t k = 0; k < kAbreast; ++k) body(at + k * kLanes, k, weights[k]);
  }
  const size_t done = stretch.whole / kAbreast * kAbreast;
  Vec left = stretch.left - Splat(done);
  for (size_t i = done; i < stretch.depth; ++i, at += kLanes) {
    body(at, 0, hn::IfThenElseZero(left > Splat(0), weigh(Get(values + at))));
    left = left - Splat(1);
  }
}

// Adds a stretch to its strands' sums, of which those so far are first multiplied by `scale`.
template <typename Weigh>
HWY_INLINE void AddStretch(const StrandTile& tile, const Stretch& stretch, Vec scale, Weigh weigh,
                           const WeightSums& of_strands) {
  Abreast sums = {Splat(0), Splat(0), Splat(0), Splat(0)};
  Abreast squares = sums;
  ForEachWeight(tile, stretch, weigh, [&](size_t, size_t k, Vec weight) HWY_ATTR {
    sums[k] = sums[k] + weight;
    squares[k] = hn::MulAdd(weight, weight, squares[k]);
  });
  const auto put = [&](const Abreast& parts, Vec old_scale, double* to) HWY_ATTR {
    const Vec added = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    Put(stretch.before > 0 ? hn::MulAdd(old_scale, Get(to), added) : added, to);
  };
  put(sums, scale, of_strands.sum + stretch.strand);
  put(squares, scale * scale, of_strands.squares + stretch.strand);
}

constexpr auto kAsItIs = [](Vec weight) HWY_ATTR { return weight; };

HWY_INLINE auto RelativeTo(Vec shift) {
  return [shift](Vec log_weight) HWY_ATTR { return RelativeWeight(log_weight, shift); };
}

}  // namespace

void Rescale(std::span<const double> values, double before, double factor, double after,
             double* result) {
  size_t i = 0;
  for (; i + kWidth <= values.size(); i += kWidth)
    Put((Get(&values[i]) + Splat(before)) * Splat(factor) + Splat(after), result + i);
  for (; i < values.size(); ++i) result[i] = (values[i] + before) * factor + after;
}

double LargestOf(std::span<const double> values) {
  const Vec largest = hn::Max(Tail(values, kLogOfNothing),
                              LargestDown(values.data(), values.size() / kWidth, kWidth));
  return hn::GetLane(hn::MaxOfLanes(kDoubles, largest));
}

double SumWeights(std::span<const double> log_weights, double shift, double* weights) {
  const size_t whole = log_weights.size() / kWidth * kWidth;
  Vec sum = Splat(0);
  size_t i = 0;
  const auto add = [&](Vec weight) HWY_ATTR {
    if (weights != nullptr) Put(weight, weights + i);
    sum = sum + weight;
    i += kWidth;
  };
  while (i + kAbreast * kWidth <= whole) {
    const Abreast some = WeighAbreast(log_weights.data() + i, kWidth, RelativeTo(Splat(shift)));
#pragma GCC unroll 4
    for (size_t k = 0; k < kAbreast; ++k) add(some[k]);
  }
  while (i < whole) add(RelativeWeight(Get(log_weights.data() + i), Splat(shift)));
  if (whole == log_weights.size()) return LaneSum(sum);
  const Vec last = RelativeWeight(Tail(log_weights, -kInfinity), Splat(shift));
  if (weights != nullptr)
    hn::BlendedStore(last, hn::FirstN(kDoubles, log_weights.size() - whole), kDoubles,
                     weights + whole);
  return LaneSum(sum + last);
}

void SumStrands(const StrandTile& tile, const WeightSums& of_strands) {
  if (tile.kind == Weights::kPlain) {
    return ForEachStretch(tile, [&](const Stretch& stretch) HWY_ATTR {
      AddStretch(tile, stretch, Splat(1), kAsItIs, of_strands);
    });
  }
  ForEachStretch(tile, [&](const Stretch& stretch) HWY_ATTR {
    double* const shifts = of_strands.shift + stretch.strand;
    const Vec old_shift = stretch.before > 0 ? Get(shifts) : Splat(kLogOfNothing);
    // Padding repeats a row of its own strand, so it cannot raise the largest.
    const Vec shift =
        hn::Max(LargestDown(&tile.values[stretch.offset], stretch.depth, kLanes), old_shift);
    AddStretch(tile, stretch, RelativeWeight(old_shift, shift), RelativeTo(shift), of_strands);
    Put(shift, shifts);
  });
}

void FinishSums(const WeightSums& of_groups, size_t count, size_t logs) {
  for (size_t i = 0; i < count; i += kWidth) {
    const Vec sum = Get(of_groups.sum + i);
    if (i < logs) Put(Get(of_groups.shift + i) + Log(sum), of_groups.shift + i);
    Put(hn::IfThenElse(sum == Splat(0), Splat(1), Get(of_groups.squares + i) / (sum * sum)),
        of_groups.squares + i);
  }
}

void ScaleShares(const StrandTile& tile, const ShareFactors& of_strands, double* result) {
  ForEachStretch(tile, [&](const Stretch& stretch) HWY_ATTR {
    const Vec linear = Get(of_strands.linear + stretch.strand);
    const Vec square = Get(of_strands.square + stretch.strand);
    if (tile.kind == Weights::kPlain) {
      const auto scale = [&](Vec weight) HWY_ATTR { return hn::MulAdd(square, weight, linear); };
      return ForEachWeight(tile, stretch, scale, [&](size_t at, size_t, Vec scaled) HWY_ATTR {
        Put(scaled, result + at);
      });
    }
    const Vec log_total = hn::Max(Get(of_strands.log_total + stretch.strand), Splat(kLogOfNothing));
    ForEachWeight(tile, stretch, RelativeTo(log_total), [&](size_t at, size_t, Vec share) HWY_ATTR {
      Put(share * hn::MulAdd(square, share, linear), result + at);
    });
  });
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(Rescale);
HWY_EXPORT(LargestOf);
HWY_EXPORT(SumWeights);
HWY_EXPORT(SumStrands);
HWY_EXPORT(FinishSums);
HWY_EXPORT(ScaleShares);

void Rescale(std::span<const double> values, double before, double factor, double after,
             double* result) {
  HWY_DYNAMIC_DISPATCH(Rescale)(values, before, factor, after, result);
}
double LargestOf(std::span<const double> values) { return HWY_DYNAMIC_DISPATCH(LargestOf)(values); }
double SumWeights(std::span<const double> log_weights, double shift, double* weights) {
  return HWY_DYNAMIC_DISPATCH(SumWeights)(log_weights, shift, weights);
}
void SumStrands(const StrandTile& tile, const WeightSums& of_strands) {
  HWY_DYNAMIC_DISPATCH(SumStrands)(tile, of_strands);
}
void FinishSums(const WeightSums& of_groups, size_t count, size_t logs) {
  HWY_DYNAMIC_DISPATCH(FinishSums)(of_groups, count, logs);
}
void ScaleShares(const StrandTile& tile, const ShareFactors& of_strands, double* result) {
  HWY_DYNAMIC_DISPATCH(ScaleShares)(tile, of_strands, result);
}

}  // namespace steelyard
#endif
