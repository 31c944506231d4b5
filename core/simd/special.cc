#include "core/simd/special.h"

#include <bit>
#include <boost/math/distributions/skew_normal.hpp>
#include <boost/math/distributions/students_t.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/simd/boost_policy.h"
#include "core/simd/tails.h"

namespace steelyard::special {
namespace {

using Student = math::students_t_distribution<double, Policy>;
using SkewNormal = math::skew_normal_distribution<double, Policy>;

// Boost's series for the gamma and beta distributions give up beyond this.
constexpr double kLargestShapeForSeries = 1e9;

// Maps doubles to integers in the same order, with neighbours next to each other, and back.
int64_t FlipNegative(int64_t bits) { return bits < 0 ? INT64_MIN - bits : bits; }

// For a distribution from 0 to `high`.
template <typename LogCdf>
double QuantileByBisection(double p, double high, LogCdf log_cdf) {
  if (!(p > 0 && p < 1)) return p == 0 ? 0 : p == 1 ? high : kNaN;
  if (std::isnan(log_cdf(0))) return kNaN;
  return Bisect(0, high, [&](double x) { return log_cdf(x) >= std::log(p); });
}

}  // namespace

double LogGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double Digamma(double x) {
  return OrNaN([&] { return math::digamma(x, Policy()); }, x);
}

double Bisect(double low, double high, absl::FunctionRef<bool(double)> reached) {
  int64_t below = FlipNegative(std::bit_cast<int64_t>(low));
  int64_t above = FlipNegative(std::bit_cast<int64_t>(high));
  while (below + 1 < above) {
    const int64_t middle = std::midpoint(below, above);
    (reached(std::bit_cast<double>(FlipNegative(middle))) ? above : below) = middle;
  }
  return std::bit_cast<double>(FlipNegative(above));
}

double NormalQuantile(double p) {
  return OrNaN([&] { return -std::numbers::sqrt2 * math::erfc_inv(2 * p, Policy()); }, p);
}

double StudentQuantile(double p, double nu) {
  return OrNaN([&] { return math::quantile(Student(nu), p); }, p, nu);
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
    // The CDF's own rounding allows no more bits than this.
    constexpr int kBits = 44;
    std::uintmax_t steps = 200;
    return math::tools::newton_raphson_iterate(miss, guess, low - 1, high + 1, kBits, steps);
  };
  return OrNaN(solve, p, shape);
}

double GammaQuantile(double p, double shape) {
  if (shape > kLargestShapeForSeries) {
    return QuantileByBisection(p, kInfinity, [&](double x) {
      return GammaTail({x, std::log(x), x - shape}, shape, Side::kLower, false).value;
    });
  }
  return OrNaN([&] { return math::gamma_p_inv(shape, p, Policy()); }, p, shape);
}

double BetaQuantile(double p, double a, double b) {
  if (a + b > kLargestShapeForSeries) {
    return QuantileByBisection(
        p, 1, [&](double x) { return BetaTail(x, a, b, Side::kLower, false).value; });
  }
  return OrNaN([&] { return math::ibeta_inv(a, b, p, Policy()); }, p, a, b);
}

// The least k whose CDF reaches p. The Cornish-Fisher guess is within a few steps of it.
double PoissonQuantile(double p, double mean) {
  // Much beyond this, doubles no longer hold every count.
  constexpr double kLargestMean = 1e15;
  if (!(mean >= 0 && mean < kLargestMean && p >= 0 && p < 1)) return kNaN;
  if (mean == 0 || p == 0) return 0;
  const double z = NormalQuantile(p);
  double k = std::max(0.0, std::round(mean + z * std::sqrt(mean) + (z * z - 1) / 6));
  // There the guess is right to a small part of a count.
  if (mean > kLargestShapeForSeries) return k;
  const auto cdf = [&](double count) {
    return OrNaN([&] { return math::gamma_q(count + 1, mean, Policy()); });
  };
  while (k > 0 && cdf(k - 1) >= p) --k;
  while (cdf(k) < p) ++k;
  return k;
}

}  // namespace steelyard::special
