// Vector functions of doubles that are right at every input, infinities and NaN included,
// as Highway's own are not. The hot ones are written here; SLEEF has the rest.
//
// Highway includes this file once for each instruction set, hence the unusual guard.
#if defined(STEELYARD_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_SIMD_MATH_INL_H_
#undef STEELYARD_SIMD_MATH_INL_H_
#else
#define STEELYARD_SIMD_MATH_INL_H_
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/base/numbers.h"
#include "core/formula/special.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::CappedTag<double, 8>;
using Vec = hn::Vec<Doubles>;
using Mask = hn::Mask<Doubles>;
inline constexpr Doubles kDoubles;
inline constexpr hn::RebindToUnsigned<Doubles> kBits;
inline constexpr size_t kWidth = hn::MaxLanes(kDoubles);

HWY_INLINE Vec Splat(double x) { return hn::Set(kDoubles, x); }
HWY_INLINE Vec Get(const double* from) { return hn::LoadU(kDoubles, from); }
HWY_INLINE void Put(Vec x, double* to) { hn::StoreU(x, kDoubles, to); }
HWY_INLINE bool All(Mask mask) { return hn::AllTrue(kDoubles, mask); }
HWY_INLINE double LaneSum(Vec x) { return hn::GetLane(hn::SumOfLanes(kDoubles, x)); }

// Applies a function of doubles lane by lane.
template <typename Function>
HWY_NOINLINE Vec EachLane(Function function, Vec a, Vec b) {
  std::array<double, kWidth> as{};
  std::array<double, kWidth> bs{};
  Put(a, as.data());
  Put(b, bs.data());
  for (size_t i = 0; i < kWidth; ++i) as[i] = function(as[i], bs[i]);
  return Get(as.data());
}

// c[0] + c[1] x + c[2] x^2 + ...
template <size_t kCount>
HWY_INLINE Vec Polynomial(Vec x, const std::array<double, kCount>& c) {
  Vec sum = Splat(c.back());
#pragma GCC unroll 16
  for (size_t k = 2; k <= kCount; ++k) sum = hn::MulAdd(sum, x, Splat(c[kCount - k]));
  return sum;
}

// 1 / k! for k from 0 to kDegree.
template <size_t kDegree>
constexpr std::array<double, kDegree + 1> ExpSeries() {
  std::array<double, kDegree + 1> c = {1};
  for (size_t k = 1; k <= kDegree; ++k) c[k] = c[k - 1] / k;
  return c;
}

// A series on [-reach, reach] without its last term, which is traded for lower ones along a
// Chebyshev polynomial. That costs 2^(2 - kCount) of the term's size.
template <size_t kCount>
constexpr std::array<double, kCount - 1> Economized(const std::array<double, kCount>& series,
                                                    double reach) {
  std::array<double, kCount - 1> c{};
  std::copy_n(series.begin(), c.size(), c.begin());
  constexpr double kDegree = kCount - 1;
  double term = series.back();
  for (size_t k = kCount - 1; k >= 2; k -= 2) {
    term *= -reach * reach * k * (k - 1) / (kDegree * kDegree - (k - 2) * (k - 2));
    c[k - 2] -= term;
  }
  return c;
}

// log 2 in two parts, the first so short that its multiples are exact.
inline constexpr double kLog2High = 0x1.62e42feep-1;
inline constexpr double kLog2Low = 0x1.a39ef35793c76p-33;
inline constexpr double kExpRange = 708;

// exp(x) for |x| < kExpRange, and NaN for NaN. Writes x = (n / steps) log 2 + r.
// The quick form is good to 5e-15, beside an error as large as the rounding of x would cause.
template <bool kQuick = false>
HWY_INLINE Vec ExpInRange(Vec x) {
  constexpr bool kTabulated = HWY_ARCH_X86 && kWidth == 8;
  constexpr double kSteps = kTabulated ? 16 : 1;
  // Adding this rounds to a multiple of 1 / steps, and leaves n in the lowest bits.
  const Vec rounder = Splat(0x1.8p52 / kSteps);
  const Vec shifted = hn::MulAdd(x, Splat(std::numbers::log2e), rounder);
  const Vec exponent = shifted - rounder;
  const Vec r = kQuick ? hn::NegMulAdd(exponent, Splat(std::numbers::ln2), x)
                       : hn::NegMulAdd(exponent, Splat(kLog2Low),
                                       hn::NegMulAdd(exponent, Splat(kLog2High), x));
  static constexpr auto kSeries = ExpSeries<kTabulated ? 6 : 12>();
  static constexpr auto kShortSeries = Economized(kSeries, std::numbers::ln2 / (2 * kSteps));
  const Vec of_rest = kQuick ? Polynomial(r, kShortSeries) : Polynomial(r, kSeries);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // 2^(j / 16). AVX-512 looks these up in one instruction, which halves the series.
  alignas(64) static constexpr std::array<double, 16> kRoots = {1.0,
                                                                1.0442737824274138,
                                                                1.0905077326652577,
                                                                1.1387886347566916,
                                                                1.189207115002721,
                                                                1.241857812073484,
                                                                1.2968395546510096,
                                                                1.3542555469368927,
                                                                1.4142135623730951,
                                                                1.4768261459394993,
                                                                1.5422108254079407,
                                                                1.6104903319492543,
                                                                1.681792830507429,
                                                                1.7562521603732995,
                                                                1.8340080864093424,
                                                                1.9152065613971474};
  const Vec root{_mm512_permutex2var_pd(Get(kRoots.data()).raw, hn::BitCast(kBits, shifted).raw,
                                        Get(&kRoots[8]).raw)};
  return Vec{_mm512_maskz_scalef_pd(0xFF, (root * of_rest).raw, exponent.raw)};
#else
  const auto power = hn::ShiftLeft<52>(hn::BitCast(kBits, shifted) + hn::Set(kBits, 1023));
  return hn::BitCast(kDoubles, power) * of_rest;
#endif
}

HWY_INLINE Vec Exp(Vec x) {
  const Mask ordinary = hn::Abs(x) < Splat(kExpRange);
  if (HWY_LIKELY(All(ordinary))) return ExpInRange(x);
  // The square of exp(x / 2) overflows and underflows as exp(x) does.
  const Mask vanishes = x < Splat(-746);
  const Vec half = hn::IfThenElse(x > Splat(kExpRange + 2), Splat(kExpRange), x * Splat(0.5));
  const Vec result = hn::IfThenZeroElse(
      vanishes, ExpInRange(hn::IfThenZeroElse(vanishes, hn::IfThenElse(ordinary, x, half))));
  return hn::IfThenElse(ordinary, result, result * result);
}

// (2 atanh s - 2 s) / s^3, for |s| < 0.172.
HWY_INLINE Vec AtanhTail(Vec s2) {
  static constexpr std::array kSeries = {2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9, 2.0 / 11,
                                         2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19};
  return Polynomial(s2, kSeries);
}

// log(x + rest), for a normal positive x and a `rest` within its rounding error.
// With x = 2^e (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh s.
template <bool kHasRest>
HWY_INLINE Vec LogInRange(Vec x, Vec rest) {
  constexpr auto kRootHalf = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  constexpr uint64_t kFraction = (uint64_t{1} << 52) - 1;
  const auto bits =
      hn::BitCast(kBits, x) + hn::Set(kBits, std::bit_cast<uint64_t>(1.0) - kRootHalf);
  const auto biased = hn::ShiftRight<52>(bits);
  const Vec e = hn::BitCast(kDoubles, hn::Or(biased, hn::BitCast(kBits, Splat(0x1p52)))) -
                Splat(0x1p52 + 1023);
  Vec f =
      hn::BitCast(kDoubles, hn::And(bits, hn::Set(kBits, kFraction)) + hn::Set(kBits, kRootHalf)) -
      Splat(1);
  if constexpr (kHasRest) {
    // 2^(1 - e), whose bits are never negative.
    const Vec scale = hn::BitCast(kDoubles, hn::ShiftLeft<52>(hn::Set(kBits, 2047) - biased));
    f = hn::MulAdd(rest * Splat(0.5), scale, f);
  }
  const Vec s = f / (f + Splat(2));
  const Vec s2 = s * s;
  // 2 s = f - s f, so the leading term is exact.
  return hn::MulAdd(e, Splat(std::numbers::ln2),
                    hn::NegMulAdd(s, hn::NegMulAdd(s2, AtanhTail(s2), f), f));
}

HWY_INLINE Mask IsOrdinaryPositive(Vec x) {
  return hn::And(x >= Splat(0x1p-1022), x < Splat(kInfinity));
}

HWY_NOINLINE inline Vec LogOutOfRange(Vec x) {
  const Vec lifted = LogInRange<false>(hn::IfThenElseZero(x < Splat(1), x) * Splat(0x1p54), x) -
                     Splat(54 * std::numbers::ln2);
  const Vec positive = hn::IfThenElse(x == Splat(kInfinity), x, lifted);
  return hn::IfThenElse(x > Splat(0), positive,
                        hn::IfThenElse(x == Splat(0), Splat(-kInfinity), Splat(kNaN)));
}

HWY_INLINE Vec Log(Vec x) {
  const Vec result = LogInRange<false>(x, x);
  const Mask ordinary = IsOrdinaryPositive(x);
  return HWY_LIKELY(All(ordinary)) ? result : hn::IfThenElse(ordinary, result, LogOutOfRange(x));
}

HWY_INLINE Vec Log1p(Vec x) {
  const Vec sum = x + Splat(1);
  const Vec result = LogInRange<true>(sum, x - (sum - Splat(1)));
  const Mask ordinary = IsOrdinaryPositive(sum);
  return HWY_LIKELY(All(ordinary)) ? result : hn::IfThenElse(ordinary, result, LogOutOfRange(sum));
}

// The asymptotic series of lgamma and digamma hold to rounding from here up. Below, they are
// taken at x + 8, and `product` is x (x + 1) ... (x + 7).
struct GammaShift {
  static constexpr double kSteps = 8;

  HWY_INLINE explicit GammaShift(Vec x)
      : small(x < Splat(kSteps + 2)), y(x + hn::IfThenElseZero(small, Splat(kSteps))) {
    // Pairing the ends gives a quartic in q = x (x + 7).
    const Vec q = hn::IfThenElseZero(small, x) * (x + Splat(7));
    product =
        hn::IfThenElse(small, q * Polynomial(q, std::array{720.0, 252.0, 28.0, 1.0}), Splat(1));
    product_slope =
        hn::IfThenElseZero(small, hn::MulAdd(x, Splat(2), Splat(7)) *
                                      Polynomial(q, std::array{720.0, 504.0, 84.0, 4.0}));
  }

  Mask small;
  Vec y;
  Vec product;
  Vec product_slope;
};

HWY_INLINE Mask InGammaRange(Vec x) { return hn::And(x > Splat(1e-100), x < Splat(1e100)); }

HWY_INLINE Vec LogGamma(Vec x) {
  const GammaShift shift(x);
  const Vec inverse = Splat(1) / shift.y;
  static constexpr std::array kStirling = {1.0 / 12,   -1.0 / 360,      1.0 / 1260, -1.0 / 1680,
                                           1.0 / 1188, -691.0 / 360360, 1.0 / 156};
  const Vec rest =
      hn::MulAdd(inverse, Polynomial(inverse * inverse, kStirling), Splat(0.91893853320467274178));
  Vec result = hn::MulAdd(shift.y - Splat(0.5), LogInRange<false>(shift.y, x), rest - shift.y);
  if (!hn::AllFalse(kDoubles, shift.small)) result = result - LogInRange<false>(shift.product, x);
  if (HWY_LIKELY(All(InGammaRange(x)))) return result;
  return hn::IfThenElse(InGammaRange(x), result,
                        EachLane([](double a, double) { return special::LogGamma(a); }, x, x));
}

HWY_INLINE Vec Digamma(Vec x) {
  const GammaShift shift(x);
  const Vec inverse = Splat(1) / shift.y;
  static constexpr std::array kSeries = {1.0 / 12,  -1.0 / 120,     1.0 / 252, -1.0 / 240,
                                         1.0 / 132, -691.0 / 32760, 1.0 / 12};
  const Vec rest =
      inverse * hn::MulAdd(inverse, Polynomial(inverse * inverse, kSeries), Splat(0.5));
  const Vec result = LogInRange<false>(shift.y, x) - rest - shift.product_slope / shift.product;
  if (HWY_LIKELY(All(InGammaRange(x)))) return result;
  return hn::IfThenElse(InGammaRange(x), result,
                        EachLane([](double a, double) { return special::Digamma(a); }, x, x));
}

// SLEEF's header hides what the compiler's flags do not enable, so each function is declared here.
#undef STEELYARD_SLEEF
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define STEELYARD_SLEEF(name, accuracy) Sleef_##name##d8_##accuracy##avx512f
#elif HWY_TARGET == HWY_AVX2
#define STEELYARD_SLEEF(name, accuracy) Sleef_##name##d4_##accuracy##avx2
#endif

#undef STEELYARD_VECTOR_FUNCTION
#ifdef STEELYARD_SLEEF
#define STEELYARD_VECTOR_FUNCTION(Name, name, accuracy)                              \
  extern "C" decltype(Vec::raw) STEELYARD_SLEEF(name, accuracy)(decltype(Vec::raw)); \
  HWY_INLINE Vec Name(Vec x) { return Vec{STEELYARD_SLEEF(name, accuracy)(x.raw)}; }
#else
#define STEELYARD_VECTOR_FUNCTION(Name, name, accuracy)                   \
  HWY_INLINE Vec Name(Vec x) {                                            \
    return EachLane([](double a, double) { return std::name(a); }, x, x); \
  }
#endif

STEELYARD_VECTOR_FUNCTION(Expm1, expm1, u10)
STEELYARD_VECTOR_FUNCTION(Sin, sin, u35)
STEELYARD_VECTOR_FUNCTION(Cos, cos, u35)
STEELYARD_VECTOR_FUNCTION(Tan, tan, u35)
STEELYARD_VECTOR_FUNCTION(Asin, asin, u35)
STEELYARD_VECTOR_FUNCTION(Acos, acos, u35)
STEELYARD_VECTOR_FUNCTION(Atan, atan, u35)
STEELYARD_VECTOR_FUNCTION(Tanh, tanh, u35)
STEELYARD_VECTOR_FUNCTION(Erf, erf, u10)
STEELYARD_VECTOR_FUNCTION(Erfc, erfc, u15)

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
