// Kernels for sums of products, along a row and down the rows.
#if defined(STEELYARD_SUM_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_SUM_KERNELS_INL_H_
#undef STEELYARD_SUM_KERNELS_INL_H_
#else
#define STEELYARD_SUM_KERNELS_INL_H_
#endif

#include <algorithm>
#include <utility>

#include "core/formula/fuser.h"
#include "core/formula/task-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE::kernels {

// sum + a b, where in an adjoint a NaN product counts as 0.
template <bool kAdjoint>
HWY_INLINE Vec AddProduct(Vec a, Vec b, Vec sum) {
  if constexpr (!kAdjoint) return hn::MulAdd(a, b, sum);
  const Vec product = a * b;
  return sum +
         hn::IfThenElseZero(product == product, product);  // NOLINT(misc-redundant-expression)
}

// scale * a, or if `b` is not null, scale * (a + shift) * (b + shift).
struct Summand {
  double scale;
  const double* a;
  const double* b;
  double shift;
};

template <bool kAdjoint>
HWY_INLINE Vec AddTwoFactors(const Summand& term, size_t row, Vec sum) {
  const auto factor = [&](const double* rows) HWY_ATTR {
    return kAdjoint ? Get(rows + row) : Get(rows + row) + Splat(term.shift);
  };
  return AddProduct<kAdjoint>(Splat(term.scale) * factor(term.a), factor(term.b), sum);
}

// Keeps the terms in registers, and goes down the rows. The last kProducts terms have two factors.
template <bool kAdjoint, size_t kTerms, unsigned kProducts>
HWY_NOINLINE void ShortSum(double offset, const Summand* summands, size_t end, double* result) {
  std::array<Summand, kTerms> terms;
  std::copy_n(summands, kTerms, terms.begin());
#pragma GCC unroll 4
  for (size_t i = 0; i < end; i += kWidth) {
    Vec sum = Splat(offset);
#pragma GCC unroll 4
    for (size_t k = 0; k < kTerms; ++k) {
      sum = k + kProducts < kTerms
                ? AddProduct<kAdjoint>(Splat(terms[k].scale), Get(terms[k].a + i), sum)
                : AddTwoFactors<kAdjoint>(terms[k], i, sum);
    }
    Put(sum, result + i);
  }
}

// Keeps some rows in registers, and goes through the terms.
template <bool kAdjoint, size_t kVectors>
HWY_INLINE void LongSum(double offset, std::span<const Summand> terms, size_t first,
                        double* result) {
  std::array<Vec, kVectors> sums;
#pragma GCC unroll 8
  for (Vec& sum : sums) sum = Splat(offset);
  for (const Summand& term : terms) {
    const Vec scale = Splat(term.scale);
    const double* const a = term.a + first;
    if (term.b == nullptr) {
#pragma GCC unroll 8
      for (size_t v = 0; v < kVectors; ++v)
        sums[v] = AddProduct<kAdjoint>(scale, Get(a + v * kWidth), sums[v]);
    } else {
#pragma GCC unroll 8
      for (size_t v = 0; v < kVectors; ++v) {
        sums[v] = AddTwoFactors<kAdjoint>(term, first + v * kWidth, sums[v]);
      }
    }
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) Put(sums[v], result + first + v * kWidth);
}

template <bool kAdjoint, size_t... kShapes>
constexpr auto ShortSums(std::index_sequence<kShapes...>) {
  return std::array{&ShortSum<kAdjoint, kShapes / 5, std::min(kShapes % 5, kShapes / 5)>...};
}

template <bool kAdjoint>
HWY_NOINLINE void Sum(const Task& task) {
  const size_t count = task.instruction.operands.size() / 3;
  std::array<Summand, kMostProducts> terms;
  size_t products = 0;
  for (size_t k = 0; k < count; ++k) {
    const size_t b = 3 * k + 3;
    Summand& term = terms[k] = {task.scalar(b - 2), task.rows(b - 1), nullptr, 0};
    if (task.instruction.operands[b].kind == Operand::Kind::kOne) continue;
    term.b = task.by_row(b) ? task.rows(b) : term.a;
    term.shift = task.by_row(b) ? 0 : task.scalar(b);
    ++products;
  }
  const size_t end = task.padded();
  if (count <= 4) {
    static constexpr auto kShortSums = ShortSums<kAdjoint>(std::make_index_sequence<25>());
    return kShortSums[5 * count + products](task.scalar(0), terms.data(), end, task.result());
  }
  size_t i = 0;
  for (; i + 8 * kWidth <= end; i += 8 * kWidth)
    LongSum<kAdjoint, 8>(task.scalar(0), {terms.data(), count}, i, task.result());
  for (; i < end; i += kWidth)
    LongSum<kAdjoint, 1>(task.scalar(0), {terms.data(), count}, i, task.result());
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
