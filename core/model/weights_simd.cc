#include <algorithm>

#include "core/formula/tile_program.h"
#include "core/model/strands.h"
#include "core/model/weights.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/model/weights_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "core/formula/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace {

// A weight this far below the largest cannot matter, and its square would be subnormal.
constexpr double kNegligible = -350;

// exp(x), or for a large x some number whose square is huge or NaN.
HWY_INLINE Vec RelativeWeight(Vec x) {
  // Only AVX-512 overflows by itself.
  if constexpr (kWidth < 8) x = hn::IfThenElse(x > Splat(kExpRange), Splat(kExpRange), x);
  return hn::IfThenElseZero(hn::Not(x < Splat(kNegligible)), ExpInRange<true>(x));
}

// An exponential is a long chain of steps, so several are interleaved.
constexpr size_t kAbreast = 4;

HWY_INLINE std::array<Vec, kAbreast> WeightsAbreast(const double* log_weights, size_t step,
                                                    Vec shift) {
  std::array<Vec, kAbreast> weights;
#pragma GCC unroll 4
  for (size_t k = 0; k < kAbreast; ++k)
    weights[k] = RelativeWeight(Get(log_weights + k * step) - shift);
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
  const size_t end = tile.first + tile.log_weights.size();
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

// Calls body(offset in the tile, weights) down a stretch. Padding weighs 0.
template <typename Body>
HWY_INLINE void ForEachWeight(const StrandTile& tile, const Stretch& stretch, Vec shift,
                              Body body) {
  const double* const log_weights = tile.log_weights.data();
  const Upcoming upcoming = tile.upcoming;
  const auto weight_at = [&](size_t at)
                             HWY_ATTR { return RelativeWeight(Get(log_weights + at) - shift); };
  size_t at = stretch.offset;
  for (size_t i = 0; i < stretch.whole / kAbreast; ++i, at += kAbreast * kLanes) {
    for (size_t column = 0; column < upcoming.columns; ++column) {
#pragma GCC unroll 4
      for (size_t k = 0; k < kAbreast; ++k)
        __builtin_prefetch(upcoming.first + column * upcoming.stride + at + k * kLanes);
    }
    const std::array<Vec, kAbreast> weights = WeightsAbreast(log_weights + at, kLanes, shift);
#pragma GCC unroll 4
    for (size_t k = 0; k < kAbreast; ++k) body(at + k * kLanes, weights[k]);
  }
  const size_t done = stretch.whole / kAbreast * kAbreast;
  Vec left = stretch.left - Splat(done);
  for (size_t i = done; i < stretch.depth; ++i, at += kLanes) {
    body(at, hn::IfThenElseZero(left > Splat(0), weight_at(at)));
    left = left - Splat(1);
  }
}

}  // namespace

double SumOf(std::span<const double> values) {
  const auto add = [](Vec a, Vec b) HWY_ATTR { return a + b; };
  return LaneSum(Reduce(values.data(), values.size() / kWidth, kWidth, Splat(0), add) +
                 Tail(values, 0));
}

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
    const std::array<Vec, kAbreast> some =
        WeightsAbreast(log_weights.data() + i, kWidth, Splat(shift));
#pragma GCC unroll 4
    for (size_t k = 0; k < kAbreast; ++k) add(some[k]);
  }
  while (i < whole) add(RelativeWeight(Get(log_weights.data() + i) - Splat(shift)));
  if (whole == log_weights.size()) return LaneSum(sum);
  const Vec last = RelativeWeight(Tail(log_weights, -kInfinity) - Splat(shift));
  if (weights != nullptr)
    hn::BlendedStore(last, hn::FirstN(kDoubles, log_weights.size() - whole), kDoubles,
                     weights + whole);
  return LaneSum(sum + last);
}

void SumStrands(const StrandTile& tile, const WeightSums& of_strands) {
  const double* const log_weights = tile.log_weights.data();
  ForEachStretch(tile, [&](const Stretch& stretch) HWY_ATTR {
    const bool resumed = stretch.before > 0;
    const Vec old_shift = resumed ? Get(of_strands.shift + stretch.strand) : Splat(kLogOfNothing);
    const Vec old_sum = resumed ? Get(of_strands.sum + stretch.strand) : Splat(0);
    const Vec old_squares = resumed ? Get(of_strands.squares + stretch.strand) : Splat(0);
    Vec shift = old_shift;
    Vec sum = old_sum;
    Vec squares = old_squares;
    // The shift of earlier tiles nearly always serves again, which spares a search for the largest.
    for (bool search = !resumed;; search = true) {
      if (search) {
        // Padding repeats a row of its own strand, so it cannot raise the largest.
        shift =
            hn::Max(LargestDown(log_weights + stretch.offset, stretch.depth, kLanes), old_shift);
        const Vec scale = resumed ? Exp(old_shift - shift) : Splat(0);
        sum = scale * old_sum;
        squares = scale * (scale * old_squares);
      }
      ForEachWeight(tile, stretch, shift, [&](size_t, Vec weight) HWY_ATTR {
        sum = sum + weight;
        squares = hn::MulAdd(weight, weight, squares);
      });
      if (search || All(squares < Splat(1e100))) break;
    }
    Put(shift, of_strands.shift + stretch.strand);
    Put(sum, of_strands.sum + stretch.strand);
    Put(squares, of_strands.squares + stretch.strand);
  });
}

void FinishSums(const WeightSums& of_bins, size_t count) {
  for (size_t i = 0; i < count; i += kWidth) {
    const Vec sum = Get(of_bins.sum + i);
    Put(Get(of_bins.shift + i) + Log(sum), of_bins.shift + i);
    Put(hn::IfThenElse(sum == Splat(0), Splat(1), Get(of_bins.squares + i) / (sum * sum)),
        of_bins.squares + i);
  }
}

void ScaleShares(const StrandTile& tile, const ShareFactors& of_strands, double* result) {
  ForEachStretch(tile, [&](const Stretch& stretch) HWY_ATTR {
    const Vec log_total = hn::Max(Get(of_strands.log_total + stretch.strand), Splat(kLogOfNothing));
    const Vec linear = Get(of_strands.linear + stretch.strand);
    const Vec square = Get(of_strands.square + stretch.strand);
    ForEachWeight(tile, stretch, log_total, [&](size_t at, Vec share) HWY_ATTR {
      Put(share * hn::MulAdd(square, share, linear), result + at);
    });
  });
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(SumOf);
HWY_EXPORT(Rescale);
HWY_EXPORT(LargestOf);
HWY_EXPORT(SumWeights);
HWY_EXPORT(SumStrands);
HWY_EXPORT(FinishSums);
HWY_EXPORT(ScaleShares);

double SumOf(std::span<const double> values) { return HWY_DYNAMIC_DISPATCH(SumOf)(values); }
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
void FinishSums(const WeightSums& of_bins, size_t count) {
  HWY_DYNAMIC_DISPATCH(FinishSums)(of_bins, count);
}
void ScaleShares(const StrandTile& tile, const ShareFactors& of_strands, double* result) {
  HWY_DYNAMIC_DISPATCH(ScaleShares)(tile, of_strands, result);
}

}  // namespace steelyard
#endif
