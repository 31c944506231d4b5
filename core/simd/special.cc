#include "core/simd/special.h"

#include <boost/math/distributions/skew_normal.hpp>
#include <boost/math/distributions/students_t.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>
#include <numbers>

#include "core/base/numbers.h"

namespace steelyard::special {
namespace {

namespace math = boost::math;
namespace policies = boost::math::policies;

using Policy = policies::policy<policies::overflow_error<policies::ignore_error>,
                                policies::promote_double<false>>;
using Student = math::students_t_distribution<double, Policy>;
using SkewNormal = math::skew_normal_distribution<double, Policy>;

// Boost throws outside a domain, and does not expect NaN.
template <typename Function, typename... Doubles>
double OrNaN(Function function, Doubles... arguments) {
  if ((std::isnan(arguments) || ...)) return kNaN;
  try {
    return function();
  } catch (const std::exception&) {
    return kNaN;
  }
}

}  // namespace

double LogGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double Digamma(double x) {
  return OrNaN([&] { return math::digamma(x, Policy()); }, x);
}

double NormalQuantile(double p) {
  return OrNaN([&] { return -std::numbers::sqrt2 * math::erfc_inv(2 * p, Policy()); }, p);
}

double StudentCdf(double x, double nu) {
  return OrNaN([&] { return math::cdf(Student(nu), x); }, x, nu);
}

double StudentQuantile(double p, double nu) {
  return OrNaN([&] { return math::quantile(Student(nu), p); }, p, nu);
}

double SkewNormalCdf(double x, double shape) {
  return OrNaN([&] { return std::max(0.0, math::cdf(SkewNormal(0, 1, shape), x)); }, x, shape);
}

// Boost's own quantile fails to converge for large shapes. The root lies between the
// normal's and the half-normal's, so Newton's method is kept inside that bracket.
double SkewNormalQuantile(double p, double shape) {
  if (shape < 0) return -SkewNormalQuantile(1 - p, -shape);
  const auto solve = [&] {
    const double low = NormalQuantile(p);
    const double high = -NormalQuantile((1 - p) / 2);
    if (!std::isfinite(low)) return low;
    const SkewNormal distribution(0, 1, shape);
    const auto miss = [&](double x) {
      return std::pair(math::cdf(distribution, x) - p, math::pdf(distribution, x));
    };
    const double guess = std::lerp(low, high, std::atan(shape) * 2 / std::numbers::pi);
    std::uintmax_t steps = 200;
    return math::tools::newton_raphson_iterate(miss, guess, low - 1, high + 1, 44, steps);
  };
  return OrNaN(solve, p, shape);
}

double GammaLowerTail(double x, double shape) {
  if (x <= 0 || x == kInfinity) return x <= 0 ? 0 : 1;
  return OrNaN([&] { return math::gamma_p(shape, x, Policy()); }, x, shape);
}

double GammaUpperTail(double x, double shape) {
  if (x <= 0 || x == kInfinity) return x <= 0 ? 1 : 0;
  return OrNaN([&] { return math::gamma_q(shape, x, Policy()); }, x, shape);
}

double GammaQuantile(double p, double shape) {
  return OrNaN([&] { return math::gamma_p_inv(shape, p, Policy()); }, p, shape);
}

double BetaCdf(double x, double a, double b) {
  return OrNaN([&] { return math::ibeta(a, b, std::clamp(x, 0.0, 1.0), Policy()); }, x, a, b);
}

double BetaQuantile(double p, double a, double b) {
  return OrNaN([&] { return math::ibeta_inv(a, b, p, Policy()); }, p, a, b);
}

// The least k whose CDF reaches p. The Cornish-Fisher guess is within a few steps of it.
double PoissonQuantile(double p, double mean) {
  if (!(mean >= 0 && mean < 1e15 && p >= 0 && p < 1)) return kNaN;
  if (mean == 0 || p == 0) return 0;
  const double z = NormalQuantile(p);
  double k = std::max(0.0, std::round(mean + z * std::sqrt(mean) + (z * z - 1) / 6));
  // There the guess is right to a small part of a count, and Boost's series gives up.
  if (mean > 1e9) return k;
  while (k > 0 && GammaUpperTail(mean, k) >= p) --k;
  while (GammaUpperTail(mean, k + 1) < p) ++k;
  return k;
}

}  // namespace steelyard::special
