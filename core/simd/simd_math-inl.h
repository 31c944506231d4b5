// Vector functions of doubles. The hot ones are in exp_log-inl.h, and SLEEF has most of the rest.
#if defined(STEELYARD_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_SIMD_MATH_INL_H_
#undef STEELYARD_SIMD_MATH_INL_H_
#else
#define STEELYARD_SIMD_MATH_INL_H_
#endif

#include <array>
#include <cmath>

#include "core/simd/exp_log-inl.h"
#include "core/simd/special.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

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

// Outside this range the series' products might overflow or underflow, so scalar code serves.
HWY_INLINE Mask InGammaRange(Vec x) {
  constexpr double kLargest = 1e100;
  return hn::And(x > Splat(1 / kLargest), x < Splat(kLargest));
}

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
#if STEELYARD_AVX512
#define STEELYARD_SLEEF(name, accuracy) Sleef_##name##d8_##accuracy##avx512f
#elif HWY_TARGET == HWY_AVX2
#define STEELYARD_SLEEF(name, accuracy) Sleef_##name##d4_##accuracy##avx2
#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
#define STEELYARD_SLEEF(name, accuracy) Sleef_##name##d2_##accuracy##advsimd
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
