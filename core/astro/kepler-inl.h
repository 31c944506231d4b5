// Kepler's equation, E - e sin E = M, on vectors.
#if defined(STEELYARD_KEPLER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_KEPLER_INL_H_
#undef STEELYARD_KEPLER_INL_H_
#else
#define STEELYARD_KEPLER_INL_H_
#endif

#include <array>
#include <numbers>

#include "core/simd/exp_log-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

// 1 / first! - x^2 / (first + 2)! + ..., in powers of x^2. It is exact to rounding up to pi.
constexpr std::array<double, 14> AlternatingSeries(int first) {
  std::array<double, 14> c = {1};
  for (int k = 2; k <= first; ++k) c[0] /= k;
  for (size_t k = 1; k < c.size(); ++k) c[k] = -c[k - 1] / ((first + 2 * k - 1) * (first + 2 * k));
  return c;
}

// x - sin x and 1 - cos x, for |x| <= pi. Near periastron they hold the digits that matter.
HWY_INLINE Vec SineShortfall(Vec x) {
  static constexpr auto kSeries = AlternatingSeries(3);
  return x * x * x * Polynomial(x * x, kSeries);
}
HWY_INLINE Vec Versine(Vec x) {
  static constexpr auto kSeries = AlternatingSeries(2);
  return x * x * Polynomial(x * x, kSeries);
}

// Of the eccentric anomaly.
struct Anomaly {
  Vec sine;
  Vec versine;
};

// 1 - e cos E: the distance over the semi-major axis, and also dM / dE.
HWY_INLINE Vec Separation(const Anomaly& anomaly, Vec e) {
  return hn::MulAdd(e, anomaly.versine, Splat(1) - e);
}

// Markley's (1995) root of a cubic that approximates the equation, within 5e-4 for 0 <= M <= pi.
HWY_INLINE Vec FirstGuessAtAnomaly(Vec mean, Vec e) {
  using std::numbers::pi;
  const Vec gap = Splat(1) - e;
  const Vec alpha = hn::MulAdd((Splat(pi) - mean) / (Splat(1) + e), Splat(1.6 * pi / (pi * pi - 6)),
                               Splat(3 * pi * pi / (pi * pi - 6)));
  const Vec d = hn::MulAdd(alpha, e, Splat(3) * gap);
  const Vec q = Splat(2) * alpha * d * gap - mean * mean;
  const Vec r = hn::MulAdd(Splat(3) * alpha * d, d - gap, mean * mean) * mean;
  const Vec cube = r + hn::Sqrt(hn::MulAdd(q * q, q, r * r));
  const Vec w = ExpInRange(Splat(2.0 / 3) * LogInRange<false>(cube, cube));
  const Vec below = hn::MulAdd(w, w + q, q * q);
  return hn::MulAdd(r + r, w, mean * below) / (d * below);
}

// `phase` is M in turns. `circular` promises that e is 0.
HWY_INLINE Anomaly SolveKepler(Vec phase, Vec e, bool circular) {
  const Vec mean = (phase - hn::Round(phase)) * Splat(2 * std::numbers::pi);
  if (circular) return {mean - SineShortfall(mean), Versine(mean)};
  const Vec guess = FirstGuessAtAnomaly(hn::Abs(mean), e);
  const Vec shortfall = SineShortfall(guess);
  const Anomaly at = {guess - shortfall, Versine(guess)};
  const Vec cosine = Splat(1) - at.versine;

  // One step of the fifth order, from the Taylor series of the equation at the guess.
  const Vec miss = hn::Abs(mean) - hn::MulAdd(Splat(1) - e, guess, e * shortfall);
  const Vec c1 = Separation(at, e);
  const Vec c2 = e * at.sine * Splat(0.5);
  const Vec c3 = e * cosine * Splat(1.0 / 6);
  Vec step = miss * c1 / hn::MulAdd(c1, c1, miss * c2);
  step = miss / hn::MulAdd(step, hn::MulAdd(step, c3, c2), c1);
  step = miss /
         hn::MulAdd(step, hn::MulAdd(step, hn::MulAdd(step, c2 * Splat(-1.0 / 12), c3), c2), c1);

  const Vec square = step * step;
  const Vec step_sine = hn::MulAdd(step * square, Splat(-1.0 / 6), step);
  const Vec step_versine = square * hn::MulAdd(square, Splat(-1.0 / 24), Splat(0.5));
  const Vec sine = at.sine + hn::NegMulAdd(at.sine, step_versine, cosine * step_sine);
  return {hn::Xor(sine, hn::And(mean, Splat(-0.0))),
          at.versine + hn::MulAdd(at.sine, step_sine, cosine * step_versine)};
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
