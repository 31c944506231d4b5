// The kernel for a Curve: by its series where that converges, and else row by row.
#if defined(STEELYARD_CURVE_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_CURVE_KERNELS_INL_H_
#undef STEELYARD_CURVE_KERNELS_INL_H_
#else
#define STEELYARD_CURVE_KERNELS_INL_H_
#endif

#include <algorithm>

#include "core/formula/task-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE::kernels {

// Vectors in flight, enough to hide the latency of a multiply-add.
constexpr size_t kUnroll = kWidth == 8 ? 8 : 4;

// Clenshaw's recurrence, in u = 2 t.
template <size_t kVectors>
HWY_INLINE void SeriesRows(std::span<const double> c, Vec slope, Vec intercept, const double* xs,
                           double* result) {
  std::array<Vec, kVectors> u;
  std::array<Vec, kVectors> b1;
  std::array<Vec, kVectors> b2;
  size_t k = c.size() - 1;
  // The steps below go in pairs, so that b1 and b2 never change registers.
  const bool odd = k % 2 == 1;
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) {
    u[v] = hn::MulAdd(Get(xs + v * kWidth), slope, intercept);
    b2[v] = Splat(odd ? 0 : c[k]);
    b1[v] = odd ? Splat(c[k]) : hn::MulAdd(u[v], b2[v], Splat(c[k - 1]));
  }
  for (k -= odd ? 1 : 2; k > 0; k -= 2) {
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) b2[v] = hn::MulAdd(u[v], b1[v], Splat(c[k]) - b2[v]);
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) b1[v] = hn::MulAdd(u[v], b2[v], Splat(c[k - 1]) - b1[v]);
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v)
    Put(hn::MulAdd(u[v] * Splat(0.5), b1[v], Splat(c[0]) - b2[v]), result + v * kWidth);
}

// False if the series did not converge.
HWY_NOINLINE inline bool SumSeries(const Task& task, const Series& series) {
  const std::span<const double> c = series.coefficients(task.instruction.index);
  if (c.empty()) return false;
  const Vec slope = Splat(2 / series.half_width());
  const Vec intercept = Splat(-2 * series.middle() / series.half_width());
  const double* const xs = task.rows(0);
  double* const result = task.result();
  const size_t end = task.padded();
  size_t i = 0;
  for (; i + kUnroll * kWidth <= end; i += kUnroll * kWidth)
    SeriesRows<kUnroll>(c, slope, intercept, xs + i, result + i);
  for (; i < end; i += kWidth) SeriesRows<1>(c, slope, intercept, xs + i, result + i);
  return true;
}

HWY_NOINLINE inline void EvaluateCurve(const Task& task) {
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

}  // namespace steelyard::HWY_NAMESPACE::kernels
HWY_AFTER_NAMESPACE();

#endif
