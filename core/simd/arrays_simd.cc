#include <algorithm>
#include <array>

#include "core/simd/arrays.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/arrays_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd/arrays-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace {

// Four sums at a time hide the latency of an addition.
template <typename Term>
HWY_INLINE double SumOfTerms(size_t count, Term term) {
  std::array<Vec, 4> sums = {Splat(0), Splat(0), Splat(0), Splat(0)};
  size_t i = 0;
  for (; i + sums.size() * kWidth <= count; i += sums.size() * kWidth) {
#pragma GCC unroll 4
    for (size_t k = 0; k < sums.size(); ++k) sums[k] += term(AtVector{i + k * kWidth});
  }
  for (; i + kWidth <= count; i += kWidth) sums[0] += term(AtVector{i});
  double sum = count < kWidth ? 0 : LaneSum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < count; ++i) sum += term(AtDouble{i});
  return sum;
}

// Calls body(first, group) for groups of a few vectors, which are std::arrays.
template <typename Body>
HWY_INLINE void ForEachGroup(std::span<const double* const> vectors, Body body) {
  const double* const* v = vectors.data();
  size_t k = 0;
  for (; k + 4 <= vectors.size(); k += 4) body(k, std::array{v[k], v[k + 1], v[k + 2], v[k + 3]});
  for (; k < vectors.size(); ++k) body(k, std::array{v[k]});
}

}  // namespace

void Dots(std::span<const double* const> vectors, const double* y, size_t count, double* dots) {
  ForEachGroup(vectors, [=](size_t first, auto group) HWY_ATTR {
    std::array<Tally, group.size()> sums = {};
    ForEachElement(count, [&](auto at) HWY_ATTR {
#pragma GCC unroll 4
      for (size_t k = 0; k < group.size(); ++k) sums[k] += at(group[k]) * at(y);
    });
    for (size_t k = 0; k < group.size(); ++k) dots[first + k] = sums[k].total();
  });
}

void AddEachScaled(const double* scales, std::span<const double* const> vectors, double* y,
                   size_t count) {
  ForEachGroup(vectors, [=](size_t first, auto group) HWY_ATTR {
    // A copy, which a store to `y` cannot change.
    std::array<double, group.size()> by;
    std::copy_n(scales + first, by.size(), by.begin());
    ForEachElement(count, [=](auto at) HWY_ATTR {
      auto sum = at(y);
#pragma GCC unroll 4
      for (size_t k = 0; k < group.size(); ++k) sum += at(by[k]) * at(group[k]);
      at.Set(y, sum);
    });
  });
}

void AddToEach(double addend, double* y, size_t count) {
  ForEachElement(count, [=](auto at) HWY_ATTR { at.Set(y, at(y) + at(addend)); });
}

void AddScaled(double scale, const double* x, double* y, size_t count) {
  ForEachElement(count, [=](auto at) HWY_ATTR { at.Set(y, at(y) + at(scale) * at(x)); });
}

void AddProducts(double scale, const double* a, const double* b, double* y, size_t count) {
  ForEachElement(count, [=](auto at) HWY_ATTR { at.Set(y, at(y) + at(scale) * at(a) * at(b)); });
}

void SetProducts(const double* a, const double* b, double* y, size_t count) {
  ForEachElement(count, [=](auto at) HWY_ATTR { at.Set(y, at(a) * at(b)); });
}

double Dot(const double* a, const double* b, size_t count) {
  return SumOfTerms(count, [=](auto at) HWY_ATTR { return at(a) * at(b); });
}

double SumOf(const double* values, size_t count) {
  return SumOfTerms(count, [=](auto at) HWY_ATTR { return at(values); });
}

// Zero times an infinity is NaN.
bool AllFinite(const double* values, size_t count) {
  return SumOfTerms(count, [=](auto at) HWY_ATTR { return at(0.0) * at(values); }) == 0;
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(AddToEach);
HWY_EXPORT(AddScaled);
HWY_EXPORT(AddProducts);
HWY_EXPORT(SetProducts);
HWY_EXPORT(Dot);
HWY_EXPORT(Dots);
HWY_EXPORT(AddEachScaled);
HWY_EXPORT(SumOf);
HWY_EXPORT(AllFinite);

void AddToEach(double addend, std::span<double> y) {
  HWY_DYNAMIC_DISPATCH(AddToEach)(addend, y.data(), y.size());
}
void AddScaled(double scale, std::span<const double> x, std::span<double> y) {
  HWY_DYNAMIC_DISPATCH(AddScaled)(scale, x.data(), y.data(), x.size());
}
void AddProducts(double scale, std::span<const double> a, std::span<const double> b,
                 std::span<double> y) {
  HWY_DYNAMIC_DISPATCH(AddProducts)(scale, a.data(), b.data(), y.data(), a.size());
}
void SetProducts(std::span<const double> a, std::span<const double> b, std::span<double> y) {
  HWY_DYNAMIC_DISPATCH(SetProducts)(a.data(), b.data(), y.data(), a.size());
}
double Dot(std::span<const double> a, std::span<const double> b) {
  return HWY_DYNAMIC_DISPATCH(Dot)(a.data(), b.data(), a.size());
}
void Dots(std::span<const double* const> vectors, std::span<const double> y, double* dots) {
  HWY_DYNAMIC_DISPATCH(Dots)(vectors, y.data(), y.size(), dots);
}
void AddScaled(const double* scales, std::span<const double* const> vectors, std::span<double> y) {
  HWY_DYNAMIC_DISPATCH(AddEachScaled)(scales, vectors, y.data(), y.size());
}
double SumOf(std::span<const double> values) {
  return HWY_DYNAMIC_DISPATCH(SumOf)(values.data(), values.size());
}
bool AllFinite(std::span<const double> values) {
  return HWY_DYNAMIC_DISPATCH(AllFinite)(values.data(), values.size());
}

}  // namespace steelyard
#endif
