// The kernel for a Curve: by its series where that converges, and else row by row.
#if defined(STEELYARD_CURVE_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_CURVE_KERNELS_INL_H_
#undef STEELYARD_CURVE_KERNELS_INL_H_
#else
#define STEELYARD_CURVE_KERNELS_INL_H_
#endif

#include <algorithm>

#include "core/formula/kernels/task-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE::kernels {

// Horner's rule, on enough vectors at once to hide the latency of a multiply-add.
template <size_t kVectors>
HWY_INLINE void SumPowers(std::span<const double> c, double middle, const double* xs,
                          double* result) {
  std::array<Vec, kVectors> offsets;
  std::array<Vec, kVectors> sums;
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) {
    offsets[v] = Get(xs + v * kWidth) - Splat(middle);
    sums[v] = hn::MulAdd(offsets[v], Splat(c.back()), Splat(c[c.size() - 2]));
  }
  for (size_t k = c.size() - 2; k > 0; --k) {
    const Vec coefficient = Splat(c[k - 1]);
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) sums[v] = hn::MulAdd(sums[v], offsets[v], coefficient);
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) Put(sums[v], result + v * kWidth);
}

// Clenshaw's recurrence.
HWY_INLINE Vec SumChebyshev(std::span<const double> c, Vec t) {
  Vec last = Splat(0);
  Vec before = Splat(0);
  for (size_t k = c.size() - 1; k > 0; --k) {
    const Vec next = hn::MulAdd(t + t, last, Splat(c[k]) - before);
    before = last;
    last = next;
  }
  return hn::MulAdd(t, last, Splat(c[0]) - before);
}

// False if the series did not converge.
HWY_NOINLINE inline bool SumSeries(const Task& task, const Series& series) {
  const Series::Powers& powers = series.powers(task.instruction.index);
  const std::span<const double> c = powers.length > 0
                                        ? std::span(powers.coefficients).first(powers.length)
                                        : series.chebyshev(task.instruction.index);
  if (c.empty()) return false;
  const double middle = series.middle();
  const double* const xs = task.rows(0);
  double* const result = task.result();
  const size_t end = task.padded();
  size_t i = 0;
  if (powers.length > 0) {
    if (task.instruction.unless_in_powers) return true;
    for (; i + 8 * kWidth <= end; i += 8 * kWidth) SumPowers<8>(c, middle, xs + i, result + i);
    for (; i < end; i += kWidth) SumPowers<1>(c, middle, xs + i, result + i);
  }
  const Vec scale = Splat(1 / series.half_width());
  for (; i < end; i += kWidth)
    Put(SumChebyshev(c, (Get(xs + i) - Splat(middle)) * scale), result + i);
  return true;
}

HWY_NOINLINE inline void EvaluateCurve(const Task& task) {
  // A series takes at least 16 samples.
  constexpr size_t kFewestForSeries = 24;
  const Instruction& instruction = task.instruction;
  if (instruction.series && SumSeries(task, task.state.series[*instruction.series])) return;

  absl::InlinedVector<double, Curve::kMostArguments> arguments(instruction.operands.size() - 1);
  bool same_arguments = true;
  for (size_t k = 0; k < arguments.size(); ++k) {
    arguments[k] = task.at(k + 1, 0);
    same_arguments = same_arguments && !task.by_row(k + 1);
  }
  if (same_arguments && task.count >= kFewestForSeries) {
    const auto [low, high] = FiniteRange({task.rows(0), task.count});
    if (SumSeries(task, Series(*instruction.curve, arguments, low, high,
                               Series::Wanted().set(instruction.index))))
      return;
  }
  double* const result = task.result();
  for (size_t i = 0; i < task.count; ++i) {
    for (size_t k = 0; k < arguments.size(); ++k) arguments[k] = task.at(k + 1, i);
    result[i] = instruction.curve->At(task.at(0, i), arguments, instruction.index);
  }
  std::fill(result + task.count, result + task.padded(), result[0]);
}

#if STEELYARD_AVX512
// Writes the rows from the group's first edge up to `end`, and leaves the others alone.
HWY_INLINE void SumGroup(const PiecewiseSeries::Group& group, double end, const double* xs,
                         size_t count, double* result) {
  for (size_t i = 0; i < count; i += kWidth) {
    const Vec x = Get(xs + i);
    const Mask inside = hn::And(x >= Splat(group.edges.front()), x < Splat(end));
    if (hn::AllFalse(kDoubles, inside)) continue;
    Vec piece = Splat(0);
    for (uint64_t step = PiecewiseSeries::kPiecesOfAGroup / 2; step > 0; step /= 2) {
      const Vec further = AddBits(piece, SplatBits<Vec>(step));
      piece = hn::IfThenElse(x >= Pick(further, group.edges), further, piece);
    }
    const Vec t = (x - Pick(piece, group.middles)) * Pick(piece, group.scales);
    std::array<Vec, 2> sums = {Splat(0), Splat(0)};
#pragma GCC unroll 16
    for (size_t k = 1; k <= PiecewiseSeries::kTerms; ++k)
      sums[k % 2] = hn::MulAdd(sums[k % 2], t * t,
                               Pick(piece, group.coefficients[group.coefficients.size() - k]));
    Put(hn::IfThenElse(inside, hn::MulAdd(t, sums[1], sums[0]), Get(result + i)), result + i);
  }
}
#endif

HWY_INLINE void SumPiecewise(const Task& task, size_t output, double* result) {
  const PiecewiseSeries& series = task.state.piecewise[task.instruction.series.value_or(0)];
  const double* const xs = task.rows(0);
#if STEELYARD_AVX512
  // Each group takes a look at every row, so past this many a search is quicker.
  constexpr size_t kMostGroupsInTurn = 24;
  if (const auto groups = series.groups(output); groups.size() <= kMostGroupsInTurn) {
    std::fill_n(result, task.padded(), kNaN);
    for (size_t i = 0; i < groups.size(); ++i)
      SumGroup(groups[i], i + 1 < groups.size() ? groups[i + 1].edges.front() : kInfinity, xs,
               task.padded(), result);
    return;
  }
#endif
  for (size_t i = 0; i < task.padded(); ++i) result[i] = series.At(output, xs[i]);
}

// A routine, with the derivatives that are read, from the series that stands in for it.
HWY_NOINLINE inline void SumPiecewise(const Task& task) {
  SumPiecewise(task, 0, task.result());
  for (const auto& [output, slot] : task.instruction.derivatives)
    SumPiecewise(task, output, task.state.rows[slot]);
}

}  // namespace steelyard::HWY_NAMESPACE::kernels
HWY_AFTER_NAMESPACE();

#endif
