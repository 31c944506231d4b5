// Exponentials and logarithms of vectors, right at every input, infinities and NaN included, as
// Highway's own are not. They have no branches, so that they can be traced.
#if defined(STEELYARD_EXP_LOG_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_EXP_LOG_INL_H_
#undef STEELYARD_EXP_LOG_INL_H_
#else
#define STEELYARD_EXP_LOG_INL_H_
#endif

#include <algorithm>
#include <array>
#include <numbers>

#include "core/base/numbers.h"
#include "core/simd/lanes-inl.h"
#include "core/simd/least_weight.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

// c[0] + c[1] x + c[2] x^2 + ...
template <typename V, size_t kCount>
HWY_INLINE V Polynomial(V x, const std::array<double, kCount>& c) {
  V sum = Splat<V>(c.back());
#pragma GCC unroll 16
  for (size_t k = 2; k <= kCount; ++k) sum = MulAdd(sum, x, Splat<V>(c[kCount - k]));
  return sum;
}

// AVX-512 looks up 2^(j / 16) in one instruction, which halves the series of an exponential.
inline constexpr double kStepsOfTwo = STEELYARD_AVX512 ? 16 : 1;
inline constexpr size_t kExpTerms = STEELYARD_AVX512 ? 7 : 13;

// The Taylor series of exp(rate x).
constexpr std::array<double, kExpTerms> ExpSeries(double rate) {
  std::array<double, kExpTerms> c = {1};
  for (size_t k = 1; k < c.size(); ++k) c[k] = c[k - 1] * rate / k;
  return c;
}

// Chebyshev economization of a series on [-reach, reach] to kKept terms. Each dropped term is
// replaced by lower powers, with an error of 2^(1 - its degree) of its size.
template <size_t kKept, size_t kCount>
constexpr std::array<double, kKept> Economized(std::array<double, kCount> c, double reach) {
  for (size_t degree = kCount - 1; degree >= kKept; --degree) {
    double term = c[degree];
    for (size_t k = degree; k >= 2; k -= 2) {
      term *= -reach * reach * k * (k - 1) / (degree * degree - (k - 2) * (k - 2));
      c[k - 2] -= term;
    }
  }
  std::array<double, kKept> kept{};
  std::copy_n(c.begin(), kKept, kept.begin());
  return kept;
}

// Adding this rounds to n / kStepsOfTwo, and leaves n in the lowest bits: without AVX-512, with the
// bias of a double's exponent.
inline constexpr double kRounder = STEELYARD_AVX512 ? 0x1.8p52 / kStepsOfTwo : 0x1.8p52 + 1023;

#if STEELYARD_AVX512
// 2^(the fractional part of power), where `shifted` is power + kRounder.
template <typename V>
HWY_INLINE V RootOfTwo(V shifted) {
  alignas(64) static constexpr std::array<double, 16> kRoots = {
      1.0000000000000000, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
      1.1892071150027210, 1.2418578120734840, 1.2968395546510096, 1.3542555469368927,
      1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
      1.6817928305074290, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474};
  return Pick(shifted, kRoots);
}
#endif

// 2^power, which must not be subnormal.
template <typename V>
HWY_INLINE V PowerOfTwo([[maybe_unused]] V power, V shifted) {
#if STEELYARD_AVX512
  return Scale(RootOfTwo(shifted), power);
#else
  return ShiftUp(shifted);
#endif
}

// x 2^power, which may overflow and underflow.
template <typename V>
HWY_INLINE V TimesPowerOfTwo(V x, V power, V shifted) {
#if STEELYARD_AVX512
  return Scale(RootOfTwo(shifted) * x, power);
#else
  const V half = MulAdd(power, Splat<V>(0.5), Splat<V>(kRounder));
  return x * ShiftUp(half) * ShiftUp(shifted - (half - Splat<V>(kRounder)));
#endif
}

// Within this, an exponential is a normal number.
inline constexpr double kExpRange = 708;

// exp(x) for |x| < kExpRange, or if kWide for |x| < 1400; and NaN for NaN.
template <bool kWide = false, typename V>
HWY_INLINE V ExpInRange(V x) {
  // log 2 in two parts, the first so short that its multiples are exact.
  constexpr double kLog2High = 0x1.62e42feep-1;
  constexpr double kLog2Low = 0x1.a39ef35793c76p-33;
  static constexpr auto kSeries =
      Economized<STEELYARD_AVX512 ? 7 : 11>(ExpSeries(1), std::numbers::ln2 / 2 / kStepsOfTwo);
  const V shifted = MulAdd(x, Splat<V>(std::numbers::log2e), Splat<V>(kRounder));
  const V power = shifted - Splat<V>(kRounder);
  const V rest = NegMulAdd(power, Splat<V>(kLog2Low), NegMulAdd(power, Splat<V>(kLog2High), x));
  if constexpr (kWide) return TimesPowerOfTwo(Polynomial(rest, kSeries), power, shifted);
  const V coarse = PowerOfTwo(power, shifted);
  return Polynomial(rest, kSeries) * coarse;
}

template <typename V>
HWY_INLINE V Exp(V x) {
  // Beyond these, the result rounds to 0 and to infinity.
  constexpr double kVanishing = -746;
  constexpr double kOverflowing = 710;
  // Some processors are very slow to underflow, so a result of 0 is not computed.
  const auto vanishes = x < Splat<V>(kVanishing);
  return IfThenZeroElse(
      vanishes, ExpInRange<true>(Lesser(Splat<V>(kOverflowing), IfThenZeroElse(vanishes, x))));
}

// 2^x to 5e-15 relative, or 0 where that is below kLeastWeight.
template <typename V>
HWY_INLINE V WeightOf(V x) {
  static constexpr auto kSeries =
      Economized<STEELYARD_AVX512 ? 6 : 11>(ExpSeries(std::numbers::ln2), 0.5 / kStepsOfTwo);
  x = Greater(Splat<V>(kLeastPowerOfWeight), x);
  // AVX-512 overflows by itself.
  if constexpr (!STEELYARD_AVX512) x = Lesser(Splat<V>(1024), x);
  const V shifted = x + Splat<V>(kRounder);
  const V power = shifted - Splat<V>(kRounder);
  const V rest = x - power;
  const V coarse = PowerOfTwo(power, shifted);
  // Taking away the least result makes it 0, more cheaply than a comparison would.
  return MulAdd(Polynomial(rest, kSeries), coarse, Splat<V>(-kSeries[0] * kLeastWeight));
}

// (2 atanh s - 2 s) / s^3 in powers of s^2, for |s| <= 0.2.
constexpr std::array<double, 7> AtanhSeries() {
  std::array<double, 21> in_s{};
  for (size_t k = 0; k < in_s.size(); k += 2) in_s[k] = 2.0 / (k + 3);
  const std::array<double, 13> shortened = Economized<13>(in_s, 0.2);
  std::array<double, 7> in_square{};
  for (size_t k = 0; k < in_square.size(); ++k) in_square[k] = shortened[2 * k];
  return in_square;
}
inline constexpr std::array kAtanhTail = AtanhSeries();

// log(x + rest), for a `rest` within the rounding error of x. Without AVX-512, x must be normal and
// positive. With x = 2^e (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh s.
template <bool kHasRest, typename V>
HWY_INLINE V LogInRange(V x, V rest) {
#if STEELYARD_AVX512
  const V mantissa = Mantissa(x);
  const V e = Exponent(x) - Exponent(mantissa);
  V f = mantissa - Splat<V>(1);
  if constexpr (kHasRest) f = AddNumber(f, Scale(rest, Splat<V>(0) - e));
#else
  constexpr auto kRootHalf = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  constexpr uint64_t kFraction = (uint64_t{1} << 52) - 1;
  const V bits = AddBits(x, SplatBits<V>(std::bit_cast<uint64_t>(1.0) - kRootHalf));
  const V biased = ShiftDown(bits);
  const V e = Or(biased, Splat<V>(0x1p52)) - Splat<V>(0x1p52 + 1023);
  V f = AddBits(And(bits, SplatBits<V>(kFraction)), SplatBits<V>(kRootHalf)) - Splat<V>(1);
  // The last factor is 2^(1 - e), whose bits are never negative.
  if constexpr (kHasRest)
    f = MulAdd(rest * Splat<V>(0.5), ShiftUp(Xor(biased, SplatBits<V>(2047))), f);
#endif
  const V s = f / (f + Splat<V>(2));
  const V s2 = s * s;
  // 2 s = f - s f, so the leading term is exact.
  return MulAdd(e, Splat<V>(std::numbers::ln2),
                NegMulAdd(s, NegMulAdd(s2, Polynomial(s2, kAtanhTail), f), f));
}

// Corrects `logarithm` where x is zero, negative, infinite or NaN.
template <typename V>
HWY_INLINE V WithEndsOfLog(V x, V logarithm) {
  if constexpr (STEELYARD_AVX512) return logarithm;
  const V positive = IfThenElse(x < Splat<V>(kInfinity), logarithm, x);
  return IfThenElse(Splat<V>(0) < x, positive,
                    IfThenElse(x == Splat<V>(0), Splat<V>(-kInfinity), Splat<V>(kNaN)));
}

template <typename V>
HWY_INLINE V Log(V x) {
  if constexpr (STEELYARD_AVX512) return LogInRange<false>(x, x);
  const auto subnormal = x < Splat<V>(0x1p-1022);
  const V lifted = LogInRange<false>(IfThenElse(subnormal, x * Splat<V>(0x1p54), x), x);
  return WithEndsOfLog(x, lifted - IfThenElseZero(subnormal, Splat<V>(54 * std::numbers::ln2)));
}

template <typename V>
HWY_INLINE V Log1p(V x) {
  const V sum = x + Splat<V>(1);
  return WithEndsOfLog(sum, LogInRange<true>(sum, x - (sum - Splat<V>(1))));
}

// max(a, b) + log(1 + t), with t = exp(-|a - b|).
template <typename V>
HWY_INLINE V LogAddExp(V a, V b) {
  const V greater = Greater(a, b);
  // NaN comes through t, which equal infinities must not make NaN.
  const V gap = IfThenZeroElse(a == b, Or(a - b, Splat<V>(-0.0)));
  const V t = IfThenZeroElse(gap < Splat<V>(-kExpRange), ExpInRange(gap));
  const V halved = IfThenElseZero(Splat<V>(std::numbers::sqrt2 - 1) < t, Splat<V>(1));
  const V rest = MulAdd(halved, Splat<V>(std::numbers::ln2), greater);
  const V s = (t - halved) / (t + halved + Splat<V>(2));
  return MulAdd(s, MulAdd(s * s, Polynomial(s * s, kAtanhTail), Splat<V>(2)), rest);
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
