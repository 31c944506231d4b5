// Each shape of kernel.h, written once for both solvers.
//
// A shape with a finite state is the corner A[0][0] of that state's transition matrix
// A(t) = exp(F t). The state is scaled to have unit covariance, so its first element is the
// process itself. The dense solver reads only the corner, and the compiler drops the rest.
//
//   Value(t)           A
//   ByTime(t, A)       dA / dt
//   ByForm(t, A)       dA / d form

#if defined(STEELYARD_GP_SHAPES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_GP_SHAPES_INL_H_
#undef STEELYARD_GP_SHAPES_INL_H_
#else
#define STEELYARD_GP_SHAPES_INL_H_
#endif

#include <cmath>
#include <numbers>
#include <span>

#include "core/gp/kernels/kernel.h"
#include "core/gp/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {

// exp(x) for x <= 0, without a branch.
HWY_INLINE Vec Decay(Vec x) { return hn::IfThenZeroElse(x < Splat(-kExpRange), ExpInRange(x)); }

// By rows.
template <size_t kSize>
struct Square {
  static constexpr size_t kEntries = kSize * kSize;
  Vec entries[kEntries];

  HWY_INLINE Vec operator[](size_t index) const { return entries[index]; }
};

struct Exponential {
  using Matrix = Square<1>;
  HWY_INLINE static Matrix Value(Vec t) { return {Decay(hn::Neg(t))}; }
  HWY_INLINE static Matrix ByTime(Vec /*t*/, const Matrix& a) { return {hn::Neg(a[0])}; }
};

enum class Damping : uint8_t { kUnder, kCritical, kOver };

// F = [0, 1; -1, -2 zeta]. With w^2 = 1 - zeta^2,
//
//   A = [c + zeta s, s; -s, c - zeta s],  c = exp(-zeta t) cos(w t),  s = exp(-zeta t) sin(w t) / w
//
// c and s are smooth in w^2, and become hyperbolic where it is negative.
template <Damping kDamping>
class Oscillator {
 public:
  using Matrix = Square<2>;

  explicit Oscillator(double zeta)
      : zeta_(zeta), w_squared_((1 - zeta) * (1 + zeta)), w_(std::sqrt(std::abs(w_squared_))) {}

  HWY_INLINE Matrix Value(Vec t) const {
    if constexpr (kDamping == Damping::kUnder) {
      const Vec decay = Decay(Splat(-zeta_) * t);
      const Vec phase = Splat(w_) * t;
      return From(decay * Cos(phase), decay * Sin(phase) * Splat(1 / w_));
    } else if constexpr (kDamping == Damping::kCritical) {
      const Vec decay = Decay(hn::Neg(t));
      return From(decay, decay * t);
    } else {
      // cosh and sinh would overflow: take out the slower of the two decays.
      const Vec slow = Decay(Splat(-1 / (zeta_ + w_)) * t);
      const Vec half_gap = Splat(0.5) * slow * Expm1(Splat(-2 * w_) * t);
      return From(slow + half_gap, half_gap * Splat(-1 / w_));
    }
  }

  HWY_INLINE Matrix ByTime(Vec /*t*/, const Matrix& a) const {
    const Vec drag = Splat(-2 * zeta_);
    return {a[2], a[3], hn::MulSub(drag, a[2], a[0]), hn::MulSub(drag, a[3], a[1])};
  }

  HWY_INLINE Matrix ByForm(Vec t, const Matrix& a) const {
    const Vec s = a[1];
    const Vec corner = CornerByForm(t, Splat(0.5) * (a[0] + a[3]), s);
    const Vec side = Splat(zeta_) * corner - t * s;
    return {corner, side, hn::Neg(side), corner - Splat(2) * hn::MulAdd(Splat(zeta_), side, s)};
  }

 private:
  // Up to here five terms of the series, and beyond it the difference, keep thirteen digits.
  static constexpr double kSeriesReach = 0.02;

  HWY_INLINE Matrix From(Vec c, Vec s) const {
    return {hn::MulAdd(Splat(zeta_), s, c), s, hn::Neg(s), hn::NegMulAdd(Splat(zeta_), s, c)};
  }

  // (s - t c) / w^2. For small u = (w t)^2 that cancels, and the series of cot takes over.
  HWY_INLINE Vec CornerByForm(Vec t, Vec c, Vec s) const {
    if constexpr (kDamping == Damping::kCritical) return s * t * t * Splat(1.0 / 3);
    const Vec u = Splat(w_squared_) * t * t;
    Vec series = Splat(2.0 / 93555);
    STEELYARD_UNROLL for (const double coefficient : {1.0 / 4725, 2.0 / 945, 1.0 / 45, 1.0 / 3}) {
      series = hn::MulAdd(series, u, Splat(coefficient));
    }
    return hn::IfThenElse(hn::Abs(u) < Splat(kSeriesReach), s * t * t * series,
                          hn::NegMulAdd(t, c, s) * Splat(1 / w_squared_));
  }

  double zeta_;
  double w_squared_;
  double w_;
};

// F = [0, p, 0; -p, 0, q; 0, -q, -3], with p^2 = 1 / 3 and q^2 = 8 / 3. Since N = F + I has
// N^3 = 0, A = exp(-t) (I + t N + t^2 N^2 / 2).
struct Matern52 {
  using Matrix = Square<3>;
  static constexpr double kP = std::numbers::inv_sqrt3;
  static constexpr double kQ = 2 * std::numbers::sqrt2 * kP;

  HWY_INLINE static Matrix Value(Vec t) {
    const Vec constant = Decay(hn::Neg(t));
    const Vec linear = constant * t;
    const Vec square = linear * t;
    const Vec upper = Splat(kP) * (linear + square);
    const Vec lower = Splat(kQ) * hn::NegMulAdd(Splat(0.5), square, linear);
    const Vec far = Splat(kP * kQ / 2) * square;
    return {hn::MulAdd(Splat(1.0 / 3), square, constant + linear),
            upper,
            far,
            hn::Neg(upper),
            constant + linear - square,
            lower,
            far,
            hn::Neg(lower),
            hn::MulAdd(Splat(2.0 / 3), square, constant - linear - linear)};
  }

  HWY_INLINE static Matrix ByTime(Vec /*t*/, const Matrix& a) {
    Matrix slope;
    STEELYARD_UNROLL for (size_t j = 0; j < 3; ++j) {
      slope.entries[j] = Splat(kP) * a[3 + j];
      slope.entries[3 + j] = Splat(kQ) * a[6 + j] - Splat(kP) * a[j];
      slope.entries[6 + j] = Splat(-kQ) * a[3 + j] - Splat(3) * a[6 + j];
    }
    return slope;
  }
};

struct ExpSquared {
  using Matrix = Square<1>;
  HWY_INLINE static Matrix Value(Vec t) { return {Decay(Splat(-0.5) * t * t)}; }
  HWY_INLINE static Matrix ByTime(Vec t, const Matrix& a) { return {hn::Neg(t) * a[0]}; }
};

struct RationalQuadratic {
  using Matrix = Square<1>;
  double alpha;

  HWY_INLINE Vec Ratio(Vec t) const { return Splat(0.5 / alpha) * t * t; }
  HWY_INLINE Matrix Value(Vec t) const { return {Decay(Splat(-alpha) * Log1p(Ratio(t)))}; }
  HWY_INLINE Matrix ByTime(Vec t, const Matrix& a) const {
    return {hn::Neg(t) * a[0] / (Splat(1) + Ratio(t))};
  }
  HWY_INLINE Matrix ByForm(Vec t, const Matrix& a) const {
    return {a[0] * (Ratio(t) / (Splat(1) + Ratio(t)) - Log1p(Ratio(t)))};
  }
};

struct Periodic {
  using Matrix = Square<1>;
  double gamma;

  HWY_INLINE static Vec SineSquared(Vec t) {
    const Vec sine = Sin(t);
    return sine * sine;
  }
  HWY_INLINE Matrix Value(Vec t) const { return {Decay(Splat(-gamma) * SineSquared(t))}; }
  HWY_INLINE Matrix ByTime(Vec t, const Matrix& a) const {
    return {Splat(-gamma) * Sin(t + t) * a[0]};
  }
  HWY_INLINE static Matrix ByForm(Vec t, const Matrix& a) {
    return {hn::Neg(SineSquared(t)) * a[0]};
  }
};

// Calls use(shape) with the factor's shape, as one of the types above.
template <typename Use>
HWY_INLINE void WithShape(const Factor& factor, std::span<const double> arguments, Use use) {
  const double form = arguments[factor.form];
  switch (factor.shape) {
    case Shape::kExponential:
      return use(Exponential());
    case Shape::kOscillator:
      if (form < 1) return use(Oscillator<Damping::kUnder>(form));
      if (form > 1) return use(Oscillator<Damping::kOver>(form));
      return use(Oscillator<Damping::kCritical>(form));
    case Shape::kMatern52:
      return use(Matern52());
    case Shape::kExpSquared:
      return use(ExpSquared());
    case Shape::kRationalQuadratic:
      return use(RationalQuadratic{form});
    case Shape::kPeriodic:
      return use(Periodic{form});
  }
}

// Sums the gradient by one factor's rate and form, from the adjoints of A's entries.
class FactorGradient {
 public:
  HWY_INLINE FactorGradient() : by_rate_(Splat(0)), by_form_(Splat(0)) {}

  // `adjoint` is as large as A, or is for its corner alone. Returns the adjoint of t.
  template <typename Function, size_t kSize>
  HWY_INLINE Vec Add(const Function& shape, Vec distance, Vec t,
                     const typename Function::Matrix& value, const Square<kSize>& adjoint) {
    const Vec by_time = Dot(shape.ByTime(t, value), adjoint);
    by_rate_ = hn::MulAdd(distance, by_time, by_rate_);
    if constexpr (requires { &Function::ByForm; }) by_form_ += Dot(shape.ByForm(t, value), adjoint);
    return by_time;
  }

  HWY_INLINE void AddTo(const Factor& factor, double scale, std::span<double> gradient) const {
    gradient[factor.rate] += scale * LaneSum(by_rate_);
    gradient[factor.form] += scale * LaneSum(by_form_);
  }

 private:
  template <typename Matrix, size_t kSize>
  HWY_INLINE static Vec Dot(const Matrix& matrix, const Square<kSize>& adjoint) {
    Vec sum = matrix[0] * adjoint[0];
    STEELYARD_UNROLL for (size_t entry = 1; entry < adjoint.kEntries; ++entry) {
      sum = hn::MulAdd(matrix[entry], adjoint[entry], sum);
    }
    return sum;
  }

  Vec by_rate_;
  Vec by_form_;
};

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
