// The operations that take no branch, for the interpreter and the tracer alike.
#if defined(STEELYARD_BRANCHLESS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_BRANCHLESS_INL_H_
#undef STEELYARD_BRANCHLESS_INL_H_
#else
#define STEELYARD_BRANCHLESS_INL_H_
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

// Highway's portable Floor turns -0 into 0.
template <typename V>
HWY_INLINE V SignedFloor(V x) {
  return STEELYARD_AVX ? Floor(x) : Or(Floor(x), And(x, Splat<V>(-0.0)));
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

// Calls `use` with the operation as a function of three V. False if it has no such form.
template <typename V, typename Use>
HWY_INLINE bool WithBranchless(Op op, Use use) {
#define BRANCHLESS(op, expression)                                                      \
  case Op::op:                                                                          \
    use([]([[maybe_unused]] V a, [[maybe_unused]] V b, [[maybe_unused]] V c) HWY_ATTR { \
      [[maybe_unused]] const V zero = Splat<V>(0);                                      \
      [[maybe_unused]] const V one = Splat<V>(1);                                       \
      return expression;                                                                \
    });                                                                                 \
    return true

  switch (op) {
    BRANCHLESS(kAdd, a + b);
    BRANCHLESS(kSubtract, a - b);
    BRANCHLESS(kMultiply, a * b);
    BRANCHLESS(kDivide, a / b);
    BRANCHLESS(kNegate, Negative(a));
    BRANCHLESS(kLess, IfThenElseZero(a < b, one));
    BRANCHLESS(kLessOrEqual, IfThenElseZero(a <= b, one));
    BRANCHLESS(kEqual, IfThenElseZero(a == b, one));
    BRANCHLESS(kNotEqual, IfThenZeroElse(a == b, one));
    BRANCHLESS(kAnd, IfThenZeroElse(a == zero, IfThenZeroElse(b == zero, one)));
    BRANCHLESS(kOr, IfThenElse(a == zero, IfThenZeroElse(b == zero, one), one));
    BRANCHLESS(kIf, IfThenElse(a == zero, c, b));
    BRANCHLESS(kExp, Exp(a));
    BRANCHLESS(kLog, Log(a));
    BRANCHLESS(kLog1p, Log1p(a));
    BRANCHLESS(kLog10, Log(a) * Splat<V>(std::numbers::log10e));
    BRANCHLESS(kSqrt, Sqrt(a));
    BRANCHLESS(kAbs, Magnitude(a));
    BRANCHLESS(kFloor, SignedFloor(a));
    BRANCHLESS(kCeil, Negative(SignedFloor(Negative(a))));
    BRANCHLESS(kRound, Nearest(a));
    BRANCHLESS(kSign, IfThenElse(zero < a, one, IfThenElse(a < zero, Splat<V>(-1), a)));
    BRANCHLESS(kMin, UnlessNaN(a, Lesser(a, b)));
    BRANCHLESS(kMax, UnlessNaN(a, Greater(a, b)));
    BRANCHLESS(kLogistic, one / (one + Exp(Negative(a))));
    BRANCHLESS(kLogAddExp, LogAddExp(a, b));
    BRANCHLESS(kIsFinite, IfThenElseZero(Magnitude(a) < Splat<V>(kInfinity), one));
    BRANCHLESS(kChain, c + ChainProduct(a, b));
    BRANCHLESS(kWeight, WeightOf(a));
    BRANCHLESS(kWithin,
               IfThenElse(a <= b, IfThenElse(zero <= a, a, Splat<V>(kNaN)), Splat<V>(kNaN)));
    BRANCHLESS(kRarely, a);
#if HWY_NATIVE_FMA
    BRANCHLESS(kMulAdd, MulAdd(a, b, c));
#endif
    BRANCHLESS(kLog1pSquare, Log1pSquare(a));
    BRANCHLESS(kOverOnePlusSquare, OverOnePlusSquare(a));
    default:
      return false;
  }
#undef BRANCHLESS
}

}  // namespace steelyard::HWY_NAMESPACE::kernels
HWY_AFTER_NAMESPACE();

#endif
