#include "core/gp/denormals.h"
#include "core/gp/groups/abreast.h"
#include "core/gp/kernels/pairs.h"
#include "core/gp/normal.h"
#include "core/gp/workspace.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/gp/groups/abreast_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/gp/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {
namespace {

// The lower triangle of a symmetric matrix of vectors, by rows.
class Triangle {
 public:
  Triangle(double* data, size_t size) : data_(data), size_(size) {}

  HWY_INLINE double* At(size_t row, size_t column) const {
    return data_ + (TriangleSize(row) + column) * kWidth;
  }

  // K = L D L', where L has ones on its diagonal. Leaves L below the diagonal, and sets D.
  void Factorize(double* pivots) const {
    Vec scaled[kMostRowsAbreast];
    for (size_t j = 0; j < size_; ++j) {
      for (size_t k = 0; k < j; ++k) scaled[k] = Get(At(j, k)) * Get(pivots + k * kWidth);
      const Vec pivot = Get(At(j, j)) - Dot(j, scaled, j);
      Put(pivot, pivots + j * kWidth);
      const Vec reciprocal = Splat(1) / pivot;
      for (size_t i = j + 1; i < size_; ++i) {
        Put((Get(At(i, j)) - Dot(i, scaled, j)) * reciprocal, At(i, j));
      }
    }
  }

  // x = L^-1 x.
  void SolveForward(Vec* x) const {
    for (size_t i = 0; i < size_; ++i) x[i] -= Dot(i, x, i);
  }

  // x = L'^-1 x.
  void SolveBackward(Vec* x) const {
    for (size_t i = size_; i-- > 0;) {
      for (size_t k = 0; k < i; ++k) x[k] = hn::NegMulAdd(Get(At(i, k)), x[i], x[k]);
    }
  }

  // Turns L into K^-1 by Takahashi's recurrence. Below the diagonal, a column of K^-1 is minus the
  // block of K^-1 to its right, times that column of L.
  void Invert(const double* pivots) const {
    Vec column[kMostRowsAbreast];
    Vec product[kMostRowsAbreast];
    for (size_t j = size_; j-- > 0;) {
      for (size_t i = j + 1; i < size_; ++i) {
        const Vec own = column[i] = Get(At(i, j));
        Vec sum = Get(At(i, i)) * own;
        for (size_t k = j + 1; k < i; ++k) {
          const Vec entry = Get(At(i, k));
          sum = hn::MulAdd(entry, column[k], sum);
          product[k] = hn::MulAdd(entry, own, product[k]);
        }
        product[i] = sum;
      }
      Vec diagonal = Splat(1) / Get(pivots + j * kWidth);
      for (size_t i = j + 1; i < size_; ++i) {
        Put(hn::Neg(product[i]), At(i, j));
        diagonal = hn::MulAdd(column[i], product[i], diagonal);
      }
      Put(diagonal, At(j, j));
    }
  }

  // Turns K^-1 into the adjoint of each stored element, as LikelihoodAdjoint in cholesky.h does.
  void ToAdjoint(const Vec* a, bool log_det) const {
    for (size_t i = 0; i < size_; ++i) {
      for (size_t j = 0; j <= i; ++j) {
        Put(hn::MulSub(a[i], a[j], log_det ? Get(At(i, j)) : Splat(0)), At(i, j));
      }
      Put(Splat(0.5) * Get(At(i, i)), At(i, i));
    }
  }

 private:
  // Of x and the first `count` elements of a row. Two sums halve the wait for each addition.
  HWY_INLINE Vec Dot(size_t row, const Vec* x, size_t count) const {
    Vec even = count % 2 == 1 ? Get(At(row, count - 1)) * x[count - 1] : Splat(0);
    Vec odd = Splat(0);
    for (size_t k = 0; k + 1 < count; k += 2) {
      even = hn::MulAdd(Get(At(row, k)), x[k], even);
      odd = hn::MulAdd(Get(At(row, k + 1)), x[k + 1], odd);
    }
    return even + odd;
  }

  double* data_;
  size_t size_;
};

}  // namespace

Likelihood SolveAbreast(const Kernel& kernel, const Operands& operands, const Adjoints* adjoints) {
  const FlushDenormals flush;
  const size_t rows = operands.residuals.size();
  const size_t size = rows / kWidth;
  const Pairs pairs = Pairs::Abreast(operands.inputs, size);
  Workspace workspace(pairs.rows * kWidth + 2 * rows);
  const Triangle matrix(workspace.Take(pairs.rows * kWidth).data(), size);
  const std::span<double> pivots = workspace.Take(rows);
  const std::span<double> innovations = workspace.Take(rows);

  FillPairs(kernel, operands.arguments, pairs, false, matrix.At(0, 0));
  Vec x[kMostRowsAbreast];
  for (size_t i = 0; i < size; ++i) {
    Put(Get(matrix.At(i, i)) + Get(&operands.variances[i * kWidth]), matrix.At(i, i));
    x[i] = Get(&operands.residuals[i * kWidth]);
  }
  matrix.Factorize(pivots.data());
  for (size_t row = 0; row < rows; ++row) {
    const double whole = matrix.At(row / kWidth, row / kWidth)[row % kWidth];
    if (!IsSoundPivot(pivots[row], whole)) return {.singular_row = row};
  }
  matrix.SolveForward(x);
  for (size_t i = 0; i < size; ++i) Put(x[i], &innovations[i * kWidth]);
  const Likelihood likelihood{gp::IndependentLogDensity(innovations, pivots, operands.log_det)};
  if (adjoints == nullptr) return likelihood;

  for (size_t i = 0; i < size; ++i) x[i] /= Get(&pivots[i * kWidth]);
  matrix.SolveBackward(x);
  if (operands.log_det) matrix.Invert(pivots.data());
  matrix.ToAdjoint(x, operands.log_det);
  for (size_t i = 0; i < size; ++i) {
    Put(hn::Neg(x[i]), &adjoints->residuals[i * kWidth]);
    Put(Get(matrix.At(i, i)), &adjoints->variances[i * kWidth]);
  }
  adjoints->StartSums();
  PullBackPairs(kernel, operands.arguments, pairs, matrix.At(0, 0), adjoints->arguments,
                adjoints->inputs);
  return likelihood;
}

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard::gp {

HWY_EXPORT(SolveAbreast);

Likelihood SolveAbreast(const Kernel& kernel, const Operands& operands, const Adjoints* adjoints) {
  return HWY_DYNAMIC_DISPATCH(SolveAbreast)(kernel, operands, adjoints);
}

}  // namespace steelyard::gp
#endif
