#include "core/gp/dense/products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/gp/dense/products_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/gp/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {

double Dot(std::span<const double> x, const double* y) {
  Vec sum = Splat(0);
  for (size_t at = 0; at < x.size(); at += kWidth) sum = hn::MulAdd(Get(&x[at]), Get(y + at), sum);
  return LaneSum(sum);
}

void AddMultiple(double multiple, const double* x, const double* base, std::span<double> out) {
  for (size_t at = 0; at < out.size(); at += kWidth) {
    const Vec sum = base != nullptr ? Get(base + at) : Splat(0);
    Put(hn::MulAdd(Splat(multiple), Get(x + at), sum), &out[at]);
  }
}

void Project(const double* w, std::span<const double> x, std::span<double> z, const double* weights,
             double* back) {
  const size_t size = x.size();
  for (size_t first = 0; first < z.size(); first += kProjectedRows) {
    const double* rows = w + first * size;
    Vec sums[kProjectedRows];
    STEELYARD_UNROLL for (Vec& sum : sums) sum = Splat(0);
    for (size_t at = 0; at < size; at += kWidth) {
      STEELYARD_UNROLL for (size_t r = 0; r < kProjectedRows; ++r) {
        sums[r] = hn::MulAdd(Get(rows + r * size + at), Get(&x[at]), sums[r]);
      }
    }
    STEELYARD_UNROLL for (size_t r = 0; r < kProjectedRows; ++r) {
      z[first + r] = LaneSum(sums[r]);
      sums[r] = Splat(z[first + r] * weights[first + r]);
    }
    for (size_t at = 0; back != nullptr && at < size; at += kWidth) {
      Vec sum = Get(back + at);
      STEELYARD_UNROLL for (size_t r = 0; r < kProjectedRows; ++r) {
        sum = hn::MulAdd(Get(rows + r * size + at), sums[r], sum);
      }
      Put(sum, back + at);
    }
  }
}

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard::gp {

HWY_EXPORT(Dot);
HWY_EXPORT(AddMultiple);
HWY_EXPORT(Project);

double Dot(std::span<const double> x, const double* y) { return HWY_DYNAMIC_DISPATCH(Dot)(x, y); }

void AddMultiple(double multiple, const double* x, const double* base, std::span<double> out) {
  HWY_DYNAMIC_DISPATCH(AddMultiple)(multiple, x, base, out);
}

void Project(const double* w, std::span<const double> x, std::span<double> z, const double* weights,
             double* back) {
  HWY_DYNAMIC_DISPATCH(Project)(w, x, z, weights, back);
}

}  // namespace steelyard::gp
#endif
