// Boost gives a tail wherever it is an ordinary number. Elsewhere, and for the derivatives by a
// shape, the density is integrated outwards from the point, relative to its value there.

#include "core/simd/tails.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <boost/math/special_functions/log1p.hpp>
#include <boost/math/special_functions/owens_t.hpp>
#include <cmath>
#include <numbers>

#include "core/simd/boost_policy.h"
#include "core/simd/quadrature.h"
#include "core/simd/special.h"

namespace steelyard::special {
namespace {

using std::numbers::pi;
using std::numbers::sqrt2;

// Past these, Boost's intermediate results underflow, or lose more than five digits.
constexpr double kLeastForBoost = 1e-250;
constexpr double kLargestShapeForBoost = 1e5;
// From here up, five terms of Stirling's series are exact to rounding.
constexpr double kLeastForStirling = 16;

constexpr LogTail kUndefinedTail = {kNaN, kNaN, {kNaN, kNaN}};

Side Opposite(Side side) { return side == Side::kUpper ? Side::kLower : Side::kUpper; }
double Direction(Side side) { return side == Side::kUpper ? 1 : -1; }

// exp(x) - 1 - x, precise near 0.
double Expm1mx(double x) {
  // Above this the difference loses under two digits, and below it the series is exact.
  constexpr double kLargestForSeries = 0.1;
  if (std::abs(x) > kLargestForSeries) return std::expm1(x) - x;
  double sum = 1;
  for (int k = 11; k > 2; --k) sum = 1 + sum * x * (1.0 / k);
  return sum * x * x / 2;
}

// a log a - a - log Gamma(a): the log-density of log x at its peak, if x is gamma(a, 1).
double LogPeak(double a) {
  if (a < kLeastForStirling) return a * std::log(a) - a - LogGamma(a);
  const double r = 1 / (a * a);
  return std::log(a / (2 * pi)) / 2 -
         (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r * (1.0 / 1680 - r / 1188)))) / a;
}

double LogPeakSlope(double a) {
  if (a < kLeastForStirling) return std::log(a) - Digamma(a);
  const double r = 1 / (a * a);
  return 0.5 / a + r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240 - r / 132))));
}

// How far x = a + excess lies from that peak. This is Loader's saddle-point form of the density.
struct Deviation {
  // `rough_log_ratio` need only be right far from the peak.
  Deviation(double a, double excess, double rough_log_ratio) {
    const bool near = std::abs(excess) < a / 2;
    log_ratio = near ? std::log1p(excess / a) : rough_log_ratio;
    drop = near ? -a * math::log1pmx(excess / a, Policy()) : excess - a * log_ratio;
  }

  // log(x / a), and how much lower the log-density is.
  double log_ratio;
  double drop;
};

// A probability and its complement.
struct Odds {
  double p;
  double q;
  double log_p;
  double log_q;

  Odds Swapped() const { return {q, p, log_q, log_p}; }

  // log(q + p exp(d)), by which log q falls when the log-odds rise by d.
  double FallOfLogQ(double d) const {
    const double change = p * std::expm1(d);
    if (change > -0.5 && change < 1) return std::log1p(change);
    return std::max(log_q, log_p + d) + std::log1p(std::exp(-std::abs(log_p + d - log_q)));
  }
};

// f(d) gives the log of an integrand that is 1 at d = 0 and has one peak, then two weights. Returns
// the integral from 0 to infinity, then the means of the weights. `rate` is about how fast the
// logarithm changes at first.
template <typename Function>
std::array<double, 3> IntegrateOutwards(double rate, const Function& f) {
  // The rest of the integral is then below rounding.
  constexpr double kNegligibleLog = -42;
  constexpr double kTolerance = 1e-10;
  // A panel is at most 1,000 times as wide as any feature in it.
  constexpr int kHalvings = 14;
  const auto integrands = [&](double d) {
    const auto [logarithm, first, second] = f(d);
    const double value = std::exp(logarithm);
    return value == 0 ? std::array<double, 3>{} : std::array{value, value * first, value * second};
  };
  // In units of the first panel, so that the weighted sums do not underflow.
  const double unit = 1 / std::max(1.0, rate);
  std::array<double, 3> sums{};
  double low = 0;
  do {
    const double high = 2 * low + 1;
    AddIntegrals([&](double t) { return integrands(t * unit); }, low, high, kTolerance, kHalvings,
                 sums);
    low = high;
  } while (std::isfinite(low) && f(low * unit)[0] > kNegligibleLog);
  return {sums[0] * unit, sums[1] / sums[0], sums[2] / sums[0]};
}

LogTail Complement(const LogTail& tail) {
  const double p = std::exp(tail.value);
  if (p == 0) return {};
  const double factor = -p / (1 - p);
  return {
      std::log1p(-p), factor * tail.by_x, {factor * tail.by_shape[0], factor * tail.by_shape[1]}};
}

// Only a tail that is not near 1 has all its digits, so the other is taken as its complement.
template <typename TailOn>
LogTail FromSmallerTail(Side wanted, Side likely, const TailOn& tail_on) {
  constexpr double kLargestLog = -0.1;
  const LogTail tail = tail_on(likely);
  if (!(tail.value > kLargestLog)) return wanted == likely ? tail : Complement(tail);
  const LogTail other = tail_on(Opposite(likely));
  return wanted == likely ? Complement(other) : other;
}

// `tail`, with the value that Boost found, if any, so that asking for derivatives does not move it.
LogTail WithProbability(double p, double log_density, Side side, LogTail tail) {
  if (!(p > kLeastForBoost)) return tail;
  tail.value = std::log(p);
  tail.by_x = -Direction(side) * std::exp(log_density - tail.value);
  return tail;
}

// At or past an end of the support.
LogTail TailAtEnd(Side end, Side side) { return {.value = end == side ? -kInfinity : 0}; }

// The log of Student's density at 0, and its derivative by nu.
std::array<double, 2> StudentPeak(double nu) {
  // The differences cancel for large nu, where the series are exact to rounding.
  constexpr double kLeastForSeries = 100;
  if (nu < kLeastForSeries) {
    return {LogGamma((nu + 1) / 2) - LogGamma(nu / 2) - std::log(nu * pi) / 2,
            (Digamma((nu + 1) / 2) - Digamma(nu / 2) - 1 / nu) / 2};
  }
  const double r = 1 / (nu * nu);
  return {-std::log(2 * pi) / 2 - (0.25 - r * (1.0 / 24 - r / 20)) / nu,
          r * (0.25 - r * (0.125 - r * (0.25 - r * 17 / 16)))};
}

// The tail below -h.
LogTail OuterStudentTail(double h, double nu, bool by_shape) {
  if (h == kInfinity) return {.value = -kInfinity};
  // h^2 / nu are the odds of a beta variable with shapes 1 / 2 and nu / 2.
  const double odds = h / nu * h;
  const double log_odds = 2 * std::log(h) - std::log(nu);
  const double log_q = odds < kInfinity ? -std::log1p(odds) : -log_odds;
  const Odds at = {-std::expm1(log_q), std::exp(log_q),
                   odds > 1 ? -std::log1p(1 / odds) : log_odds + log_q, log_q};
  const auto [log_peak, peak_slope] = StudentPeak(nu);
  const double log_density = log_peak + (nu + 1) / 2 * log_q;
  const auto by_boost = [&] {
    return math::cdf(math::students_t_distribution<double, Policy>(nu), -h);
  };
  const double p = nu < kLargestShapeForBoost && at.q > kLeastForBoost ? OrNaN(by_boost) : 0;
  if (p > kLeastForBoost && !by_shape) return WithProbability(p, log_density, Side::kLower, {});

  // Over log h. Near the middle, what lies between it and h is taken from a half.
  const double direction = h < 1 ? -1 : 1;
  const auto [integral, mean, unused] = IntegrateOutwards((nu + 1) * at.p, [&](double d) {
    const double fall = at.FallOfLogQ(2 * direction * d);
    return std::array{-(at.Swapped().FallOfLogQ(-2 * direction * d) + nu * fall) / 2,
                      -(Expm1mx(log_q - fall) + std::expm1(log_q - fall) / nu) / 2, 0.0};
  });
  LogTail tail = {log_density + std::log(h * integral), 1 / (h * integral), {peak_slope + mean}};
  if (h < 1) {
    const double inner = std::exp(tail.value);
    const double rest = 0.5 - inner;
    tail = {std::log(rest), std::exp(log_density) / rest, {-inner / rest * tail.by_shape[0]}};
  }
  return WithProbability(p, log_density, Side::kLower, tail);
}

// A tail of the skew normal whose logarithm is known, and not so large that differences cancel.
LogTail SkewTailFromValue(double value, double x, double shape, Side side) {
  const double c = std::hypot(1, shape);
  const double log_density =
      std::log(std::erfc(-shape * x / sqrt2)) - x * x / 2 - std::log(2 * pi) / 2;
  return {value,
          -Direction(side) * std::exp(log_density - value),
          {Direction(side) * std::exp(-(x * c) * (x * c) / 2 - 2 * std::log(c) - value) / pi}};
}

// Up to so many standard deviations, a normal density does not underflow.
constexpr double kFarthestNormal = 30;

// The tail below -h, for a shape of 0 or more: the integral of exp(-h^2 (1 + t^2) / 2) / (1 + t^2)
// over t above the shape, divided by pi.
LogTail ShortSkewTail(double h, double shape) {
  const double c = std::hypot(1, shape);
  const double square = (h * c) * (h * c);
  if (square == kInfinity) return {.value = -kInfinity};
  // t = shape + c expm1(d), and 1 + t^2 = c^2 (1 + k).
  const auto [integral, mean, unused] =
      IntegrateOutwards(square * (shape / c) + h * c, [&](double d) {
        const double r = std::expm1(d);
        const double k = r * (r + 2 * shape / c);
        return std::array{d - square * k / 2 - std::log1p(k), 1 + k, 0.0};
      });
  const double value = std::log(integral / pi) - std::log(c) - square / 2;
  if (h * c < kFarthestNormal) return SkewTailFromValue(value, -h, shape, Side::kLower);
  return {value, h * c * c * mean, {-1 / (c * integral)}};
}

// For a shape of 0 or more.
LogTail RightSkewTail(double x, double shape, Side side) {
  // A difference that has cancelled to this part of its terms still has 12 digits.
  constexpr double kLeastRemainder = 1e-3;
  const double h = std::abs(x);
  if (h < kFarthestNormal) {
    const double normal = std::erfc(Direction(side) * x / sqrt2) / 2;
    const double owen = OrNaN([&] { return math::owens_t(h, shape, Policy()); });
    const double p = normal + Direction(side) * 2 * owen;
    if (p > kLeastRemainder * normal) return SkewTailFromValue(std::log(p), x, shape, side);
  }
  if (side == Side::kUpper && x < 0) return Complement(ShortSkewTail(h, shape));
  const LogTail mirrored = ShortSkewTail(h, shape);
  if (x <= 0) return mirrored;
  if (side == Side::kLower)
    return SkewTailFromValue(std::log(std::erf(x / sqrt2) + std::exp(mirrored.value)), x, shape,
                             side);
  // Twice the normal's tail, less the mirrored one.
  const LogTail normal = ShortSkewTail(h, 0);
  if (normal.value == -kInfinity) return normal;
  const double ratio = std::exp(mirrored.value - normal.value);
  return {normal.value + std::log(2 - ratio),
          (ratio * mirrored.by_x - 2 * normal.by_x) / (2 - ratio),
          {-ratio * mirrored.by_shape[0] / (2 - ratio)}};
}

bool IsShape(double shape) { return shape > 0 && shape < kInfinity; }

}  // namespace

LogTail GammaTail(const GammaPoint& point, double shape, Side side, bool by_shape) {
  const double x = point.x;
  const double excess = point.x_less_shape;
  if (!IsShape(shape) || !(x >= 0) || std::isnan(point.log_x)) return kUndefinedTail;
  if (point.log_x == -kInfinity) return TailAtEnd(Side::kLower, side);
  if (x == kInfinity) return TailAtEnd(Side::kUpper, side);
  const Deviation deviation(shape, excess, point.log_x - std::log(shape));
  const double log_density = LogPeak(shape) - deviation.drop;

  return FromSmallerTail(side, excess > 0 ? Side::kUpper : Side::kLower, [&](Side of) {
    const auto by_boost = [&] {
      return of == Side::kUpper ? math::gamma_q(shape, x, Policy())
                                : math::gamma_p(shape, x, Policy());
    };
    const double p = shape < kLargestShapeForBoost && x > kLeastForBoost ? OrNaN(by_boost) : 0;
    if (p > kLeastForBoost && !by_shape) return WithProbability(p, log_density, of, {});
    // Over log x.
    const auto [integral, mean, unused] =
        IntegrateOutwards(std::abs(excess) + std::sqrt(x), [&](double distance) {
          const double d = Direction(of) * distance;
          return std::array{std::abs(d) < 1 ? -excess * d - x * Expm1mx(d)
                                            : shape * d + (x - std::exp(point.log_x + d)),
                            d, 0.0};
        });
    return WithProbability(p, log_density, of,
                           {log_density + std::log(integral),
                            -Direction(of) / integral,
                            {deviation.log_ratio + LogPeakSlope(shape) + mean}});
  });
}

LogTail BetaTail(double x, double a, double b, Side side, bool by_shape) {
  if (!IsShape(a) || !IsShape(b) || std::isnan(x)) return kUndefinedTail;
  if (x <= 0 || x >= 1) return TailAtEnd(x <= 0 ? Side::kLower : Side::kUpper, side);
  const Odds at = {x, 1 - x, std::log(x), std::log1p(-x)};
  const double n = a + b;
  // n x - a, with what the sum n lost to rounding.
  const double excess = std::fma(n, x, -a) + (std::min(a, b) - (n - std::max(a, b))) * x;
  const Deviation of_a(a, excess, at.log_p + std::log1p(b / a));
  const Deviation of_b(b, -excess, at.log_q + std::log1p(a / b));
  const double log_density = LogPeak(a) + LogPeak(b) - LogPeak(n) - of_a.drop - of_b.drop;

  LogTail tail = FromSmallerTail(side, excess > 0 ? Side::kUpper : Side::kLower, [&](Side of) {
    const auto by_boost = [&] {
      return of == Side::kUpper ? math::ibetac(a, b, x, Policy()) : math::ibeta(a, b, x, Policy());
    };
    const double p = n < kLargestShapeForBoost && x > kLeastForBoost ? OrNaN(by_boost) : 0;
    if (p > kLeastForBoost && !by_shape) return WithProbability(p, log_density, of, {});
    // Over the log-odds.
    const auto [integral, fall_of_p, fall_of_q] =
        IntegrateOutwards(std::abs(excess) + std::sqrt(n * at.p * at.q), [&](double distance) {
          const double d = Direction(of) * distance;
          const double of_p = at.Swapped().FallOfLogQ(-d);
          const double of_q = at.FallOfLogQ(d);
          if (distance > 1) return std::array{-a * of_p - b * of_q, of_p, of_q};
          const double bend = std::log1p(at.q * Expm1mx(-at.p * d) + at.p * Expm1mx(at.q * d));
          return std::array{-excess * d - n * bend, of_p, of_q};
        });
    return WithProbability(p, log_density, of,
                           {log_density + std::log(integral),
                            -Direction(of) / integral,
                            {of_a.log_ratio + (LogPeakSlope(a) - LogPeakSlope(n)) - fall_of_p,
                             of_b.log_ratio + (LogPeakSlope(b) - LogPeakSlope(n)) - fall_of_q}});
  });
  tail.by_x /= at.p * at.q;
  return tail;
}

LogTail StudentTail(double x, double nu, bool by_shape) {
  if (!IsShape(nu) || std::isnan(x)) return kUndefinedTail;
  LogTail outer = OuterStudentTail(std::abs(x), nu, by_shape);
  if (outer.by_x != 0) outer.by_x *= std::max(1.0, std::abs(x));
  if (x <= 0) return outer;
  outer.by_x = -outer.by_x;
  return Complement(outer);
}

LogTail SkewNormalTail(double x, double shape) {
  if (!std::isfinite(shape) || std::isnan(x)) return kUndefinedTail;
  // A negative shape mirrors the distribution.
  const double sign = shape < 0 ? -1 : 1;
  const LogTail tail = FromSmallerTail(
      shape < 0 ? Side::kUpper : Side::kLower, sign * x > 0 ? Side::kUpper : Side::kLower,
      [&](Side of) { return RightSkewTail(sign * x, sign * shape, of); });
  return {tail.value, sign * tail.by_x, {sign * tail.by_shape[0]}};
}

}  // namespace steelyard::special
