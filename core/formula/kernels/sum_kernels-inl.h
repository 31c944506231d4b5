// Kernels for sums of products, along a row and down the rows.
#if defined(STEELYARD_SUM_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_SUM_KERNELS_INL_H_
#undef STEELYARD_SUM_KERNELS_INL_H_
#else
#define STEELYARD_SUM_KERNELS_INL_H_
#endif

#include <array>

#include "core/formula/kernels/branchless-inl.h"
#include "core/formula/kernels/task-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE::kernels {

// sum + a b, where in an adjoint zero times anything is zero.
template <bool kAdjoint>
HWY_INLINE Vec AddProduct(Vec a, Vec b, Vec sum) {
  return kAdjoint ? sum + ChainProduct(a, b) : hn::MulAdd(a, b, sum);
}

// Keeps some rows in registers, and goes through the terms.
template <bool kAdjoint, size_t kVectors>
HWY_INLINE void SumRows(const Task& task, size_t first) {
  std::array<Vec, kVectors> sums;
  // Unlike 0, -0 leaves the sign of a zero that is added to it.
  const bool has_offset =
      task.instruction.operands[0].constant != 0 || task.instruction.operands.size() == 1;
  sums.fill(Splat(has_offset ? task.scalar(0) : -0.0));
  for (size_t k = 1; k < task.instruction.operands.size(); k += 3) {
    const Vec scale = Splat(task.scalar(k));
    const double* const a = task.rows(k + 1) + first;
    const double* const b = task.by_row(k + 2) ? task.rows(k + 2) + first : nullptr;
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) {
      const Vec of_a = Get(a + v * kWidth);
      sums[v] = b == nullptr
                    ? AddProduct<kAdjoint>(scale, of_a, sums[v])
                    : AddProduct<kAdjoint>(kAdjoint ? ChainProduct(scale, of_a) : scale * of_a,
                                           Get(b + v * kWidth), sums[v]);
    }
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) Put(sums[v], task.result() + first + v * kWidth);
}

template <bool kAdjoint>
HWY_NOINLINE void Sum(const Task& task) {
  size_t i = 0;
  for (; i + 8 * kWidth <= task.padded(); i += 8 * kWidth) SumRows<kAdjoint, 8>(task, i);
  for (; i < task.padded(); i += kWidth) SumRows<kAdjoint, 1>(task, i);
}

template <bool kProduct>
HWY_INLINE double Dot(const double* a, const double* b, size_t count, auto add) {
  std::array<Vec, 4> sums = {Splat(0), Splat(0), Splat(0), Splat(0)};
  size_t i = 0;
  for (; i + 4 * kWidth <= count; i += 4 * kWidth) {
#pragma GCC unroll 4
    for (size_t v = 0; v < 4; ++v) {
      sums[v] =
          add(Get(a + i + v * kWidth), kProduct ? Get(b + i + v * kWidth) : Splat(1), sums[v]);
    }
  }
  for (; i < count; i += kWidth)
    sums[0] = add(Get(a + i), kProduct ? Get(b + i) : Splat(1), sums[0]);
  return LaneSum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

HWY_NOINLINE inline void Total(const Task& task) {
  const auto plain = [](Vec a, Vec b, Vec sum) HWY_ATTR { return AddProduct<false>(a, b, sum); };
  const auto careful = [](Vec a, Vec b, Vec sum) HWY_ATTR { return AddProduct<true>(a, b, sum); };
  const double* const a = task.rows(0);
  const size_t count = task.padded();
  double total =
      task.by_row(1) ? Dot<true>(a, task.rows(1), count, plain) : Dot<false>(a, a, count, plain);
  if (std::isnan(total) && task.by_row(1)) total = Dot<true>(a, task.rows(1), count, careful);
  task.state.totals[task.instruction.result] += total;
}

HWY_NOINLINE inline void GroupTotals(const Task& task) {
  const double* const values = task.rows(0);
  const double* const groups = task.rows(1);
  double* const totals = task.state.totals + task.instruction.result;
  const double count = task.instruction.index;
  if (count <= 2 * kWidth) {
    for (size_t group = 0; group < count; ++group) {
      const auto add = [group](Vec value, Vec of, Vec sum)
                           HWY_ATTR { return sum + hn::IfThenElseZero(of == Splat(group), value); };
      totals[group] += Dot<true>(values, groups, task.padded(), add);
    }
    return;
  }
  for (size_t i = 0; i < task.count; ++i) {
    if (groups[i] >= 0 && groups[i] < count) totals[static_cast<int>(groups[i])] += values[i];
  }
}

}  // namespace steelyard::HWY_NAMESPACE::kernels
HWY_AFTER_NAMESPACE();

#endif
