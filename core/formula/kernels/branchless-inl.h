// The operations that take no branch, for the interpreter and the tracer alike.
#if defined(STEELYARD_RECIPES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_RECIPES_INL_H_
#undef STEELYARD_RECIPES_INL_H_
#else
#define STEELYARD_RECIPES_INL_H_
#endif

#include "core/simd/exp_log-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE::kernels {

template <typename V>
HWY_INLINE V Magnitude(V x) {
  return And(x, SplatBits<V>(~uint64_t{0} >> 1));
}

template <typename V>
HWY_INLINE V Negative(V x) {
  return Xor(x, Splat<V>(-0.0));
}

// `result`, unless x is NaN.
template <typename V>
HWY_INLINE V UnlessNaN(V x, V result) {
  return IfThenElse(x == x, result, x);  // NOLINT(misc-redundant-expression)
}

// To the nearest integer, and of two to the even one.
template <typename V>
HWY_INLINE V Nearest(V x) {
  // From here up every double is whole, so adding it rounds.
  const V whole = Splat<V>(0x1p52);
  const V size = Magnitude(x);
  return IfThenElse(size < whole, Or(size + whole - whole, And(x, Splat<V>(-0.0))), x);
}

template <typename V>
HWY_INLINE V Log1pSquare(V x) {
  const V sum = MulAdd(x, x, Splat<V>(1));
  const auto fits = sum < Splat<V>(kInfinity);
  const V argument = IfThenElse(fits, sum, Magnitude(x));
  const V logarithm = WithEndsOfLog(argument, LogInRange<false>(argument, argument));
  return logarithm + IfThenZeroElse(fits, logarithm);
}

template <typename V>
HWY_INLINE V OverOnePlusSquare(V x) {
  const V sum = MulAdd(x, x, Splat<V>(1));
  const auto fits = sum < Splat<V>(kInfinity);
  return IfThenElse(fits, x, Splat<V>(1)) / IfThenElse(fits, sum, x);
}

// a b in the chain rule, where zero times anything is zero.
template <typename V>
HWY_INLINE V ChainProduct(V a, V b) {
  return IfThenZeroElse(a == Splat<V>(0), IfThenZeroElse(b == Splat<V>(0), a * b));
}

// Calls use(function of three V), or returns false if the operation has no recipe.
template <typename V, typename Use>
HWY_INLINE bool WithRecipe(Op op, Use use) {
#define RECIPE(op, expression)                                                          \
  case Op::op:                                                                          \
    use([]([[maybe_unused]] V a, [[maybe_unused]] V b, [[maybe_unused]] V c) HWY_ATTR { \
      [[maybe_unused]] const V zero = Splat<V>(0);                                      \
      [[maybe_unused]] const V one = Splat<V>(1);                                       \
      return expression;                                                                \
    });                                                                                 \
    return true

  switch (op) {
    RECIPE(kAdd, a + b);
    RECIPE(kSubtract, a - b);
    RECIPE(kMultiply, a * b);
    RECIPE(kDivide, a / b);
    RECIPE(kNegate, Negative(a));
    RECIPE(kLess, IfThenElseZero(a < b, one));
    RECIPE(kLessOrEqual, IfThenElseZero(a <= b, one));
    RECIPE(kEqual, IfThenElseZero(a == b, one));
    RECIPE(kNotEqual, IfThenZeroElse(a == b, one));
    RECIPE(kAnd, IfThenZeroElse(a == zero, IfThenZeroElse(b == zero, one)));
    RECIPE(kOr, IfThenElse(a == zero, IfThenZeroElse(b == zero, one), one));
    RECIPE(kIf, IfThenElse(a == zero, c, b));
    RECIPE(kExp, Exp(a));
    RECIPE(kLog, Log(a));
    RECIPE(kLog1p, Log1p(a));
    RECIPE(kLog10, Log(a) * Splat<V>(std::numbers::log10e));
    RECIPE(kSqrt, Sqrt(a));
    RECIPE(kAbs, Magnitude(a));
    RECIPE(kFloor, Floor(a));
    RECIPE(kCeil, Negative(Floor(Negative(a))));
    RECIPE(kRound, Nearest(a));
    RECIPE(kSign, IfThenElse(zero < a, one, IfThenElse(a < zero, Splat<V>(-1), a)));
    RECIPE(kMin, UnlessNaN(a, Lesser(a, b)));
    RECIPE(kMax, UnlessNaN(a, Greater(a, b)));
    RECIPE(kLogistic, one / (one + Exp(Negative(a))));
    RECIPE(kLogAddExp, LogAddExp(a, b));
    RECIPE(kIsFinite, IfThenElseZero(Magnitude(a) < Splat<V>(kInfinity), one));
    RECIPE(kChain, c + ChainProduct(a, b));
    RECIPE(kWeight, WeightOf(a));
    RECIPE(kWithin, IfThenElse(a <= b, IfThenElse(zero <= a, a, Splat<V>(kNaN)), Splat<V>(kNaN)));
    RECIPE(kRarely, a);
#if HWY_NATIVE_FMA
    RECIPE(kMulAdd, MulAdd(a, b, c));
#endif
    RECIPE(kLog1pSquare, Log1pSquare(a));
    RECIPE(kOverOnePlusSquare, OverOnePlusSquare(a));
    default:
      return false;
  }
#undef RECIPE
}

}  // namespace steelyard::HWY_NAMESPACE::kernels
HWY_AFTER_NAMESPACE();

#endif
