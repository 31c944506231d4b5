#include <algorithm>
#include <array>
#include <cmath>

#include "core/simd/arrays.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/arrays_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd/arrays-inl.h"
#include "core/simd/exp_log-inl.h"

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

double SumOfLogs(const double* values, size_t count, double least, double most,
                 double* reciprocals) {
  if (reciprocals != nullptr)
    ForEachElement(count, [=](auto at) HWY_ATTR { at.Set(reciprocals, at(1.0) / at(values)); });
  // Each value is a mantissa from 1 to 2, times a power of 2.
  constexpr uint64_t kFraction = (uint64_t{1} << 52) - 1;
  constexpr double kBias = 1023;
  Vec mantissas = Splat(1);
  Vec exponents = Splat(0x1p52);
  Mask within = hn::FirstN(kDoubles, kWidth);
  size_t i = 0;
  for (; i + kWidth <= count; i += kWidth) {
    const Vec x = Get(values + i);
    within = hn::And(within, hn::And(x >= Splat(least), x <= Splat(most)));
    mantissas *= hn::Or(hn::And(x, SplatBits<Vec>(kFraction)), Splat(1));
    exponents = AddBits(exponents, ShiftDown(x));
  }
  const Vec powers = exponents - Splat(0x1p52 + static_cast<double>(kBias * i) / kWidth);
  double sum =
      All(within) ? LaneSum(hn::MulAdd(powers, Splat(std::numbers::ln2), Log(mantissas))) : kNaN;
  for (; i < count; ++i)
    sum += values[i] >= least && values[i] <= most ? std::log(values[i]) : kNaN;
  return sum;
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
HWY_EXPORT(SumOfLogs);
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
double SumOfLogs(std::span<const double> values, double least, double most, double* reciprocals) {
  return HWY_DYNAMIC_DISPATCH(SumOfLogs)(values.data(), values.size(), least, most, reciprocals);
}
bool AllFinite(std::span<const double> values) {
  return HWY_DYNAMIC_DISPATCH(AllFinite)(values.data(), values.size());
}

}  // namespace steelyard
#endif
