#include "core/formula/language/distributions.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/formula/language/library.h"
#include "core/simd/tails.h"

namespace steelyard {
namespace {

// Sums are arranged so that what depends on the arguments alone stands apart, and is staged.
// clang-format off
constexpr auto kDistributions = std::to_array<Distribution>({
  {"normal", "mean, sd", "sd > 0", "-inf", "inf",
   "-0.5 * ((x - mean) / sd)^2 - (log(sd) + log(2 * pi) / 2)",
   "_log_phi((x - mean) / sd)",
   "_log_phi((mean - x) / sd)",
   "mean + sd * _normal_quantile(u)"},
  {"half_normal", "sd", "sd > 0", "0", "inf",
   "normal_lpdf(x, 0, sd) + log(2) + _support(x >= 0)",
   "_log_probability(erf(max(x, 0) / sd / sqrt(2)), erfc(max(x, 0) / sd / sqrt(2)))",
   "_log_both_tails(max(x, 0) / sd)",
   "-sd * _normal_quantile((1 - u) / 2)"},
  {"split_normal", "peak, sd_low, sd_high", "sd_low > 0 and sd_high > 0", "-inf", "inf",
   "-0.5 * ((x - peak) * if(x < peak, 1 / sd_low, 1 / sd_high))^2"
   "+ (log(2 / pi) / 2 - log(sd_low + sd_high) + _require(sd_low > 0 and sd_high > 0))",
   "_split_normal_tail(x - peak, sd_low, sd_high)",
   "_split_normal_tail(peak - x, sd_high, sd_low)",
   "peak + if(u * (sd_low + sd_high) < sd_low,"
   "          sd_low * _normal_quantile(min(u * (sd_low + sd_high) / (2 * sd_low), 0.5)),"
   "          -sd_high * _normal_quantile(min((1 - u) * (sd_low + sd_high) / (2 * sd_high), 0.5)))"},
  {"skew_normal", "location, scale, shape", "scale > 0", "-inf", "inf",
   "normal_lpdf(x, location, scale) + log(2) + _log_phi(shape * ((x - location) / scale))",
   "_skew_normal_tail((x - location) / scale, shape)",
   "_skew_normal_tail((location - x) / scale, -shape)",
   "location + scale * _skew_normal_quantile(u, shape)"},
  {"log_normal", "mu, sigma", "sigma > 0", "0", "inf",
   "if(x <= 0, -inf, normal_lpdf(log(x), mu, sigma) - log(x))",
   "if(x <= 0, -inf, _log_phi((log(x) - mu) / sigma))",
   "if(x <= 0, 0, _log_phi((mu - log(x)) / sigma))",
   "exp(mu + sigma * _normal_quantile(u))"},
  {"student_t", "nu, location, scale", "nu > 0 and scale > 0", "-inf", "inf",
   "if(_is_nearly_normal(nu) and ((x - location) / scale)^2 < _series_reach() * nu,"
   "   _nearly_normal(((x - location) / scale)^2, 1 / nu),"
   "   -(nu + 1) / 2 * _log1p_square((x - location) / (scale * sqrt(nu))))"
   "+ (_log_student_peak(nu) - log(scale))",
   "_student_t_tail(x - location, scale, nu)",
   "_student_t_tail(location - x, scale, nu)",
   "location + scale * _student_t_quantile(u, nu)"},
  {"cauchy", "location, scale", "scale > 0", "-inf", "inf",
   "-_log1p_square((x - location) / scale) - log(pi * scale)",
   "_cauchy_tail(x - location, scale)",
   "_cauchy_tail(location - x, scale)",
   "location + scale * tan(pi * (u - 0.5))"},
  {"half_cauchy", "scale", "scale > 0", "0", "inf",
   "cauchy_lpdf(x, 0, scale) + log(2) + _support(x >= 0)",
   "if(x > scale, log1p(-2 / pi * atan(scale / x)), log(2 / pi * atan(max(x, 0) / scale)))",
   "if(x > scale, log(2) + _cauchy_tail(-x, scale), log1p(-2 / pi * atan(max(x, 0) / scale)))",
   "scale * tan(pi / 2 * u)"},
  {"uniform", "low, high", "low < high and high - low < inf", "low", "high",
   "_support(x >= low and x <= high) - log(high - low)",
   "_log_share(x - low, high - x, high - low)",
   "_log_share(high - x, x - low, high - low)",
   "low + u * (high - low)"},
  {"log_uniform", "low, high", "0 < low and low < high and high < inf", "low", "high",
   "if(x < low or x > high, -inf, -log(x)) - log(_log_ratio(high, low))",
   "if(x <= low, -inf, _log_share(_log_ratio(x, low), _log_ratio(high, x), _log_ratio(high, low)))",
   "if(x <= low, 0, _log_share(_log_ratio(high, x), _log_ratio(x, low), _log_ratio(high, low)))",
   "low * exp(u * log(high / low))"},
  {"exponential", "rate", "rate > 0", "0", "inf",
   "log(rate) - rate * x + _support(x >= 0)",
   "_log_probability(-expm1(-rate * max(x, 0)), exp(-rate * max(x, 0)))",
   "-rate * max(x, 0)",
   "-log1p(-u) / rate"},
  {"gamma", "shape, rate", "shape > 0 and rate > 0", "0", "inf",
   "if(x < 0, -inf, if(_is_near_peak(shape, _fma(rate, x, -shape)),"
   "   _log_peak(shape) - _drop(shape, _fma(rate, x, -shape)) - log(x),"
   "   _x_log_y(shape - 1, x) - rate * x + (shape * log(rate) - lgamma(shape))))"
   "+ _require(shape > 0 and rate >= 0)",
   "if(x <= 0, -inf, _gamma_tail(rate * x, log(rate) + log(x), _fma(rate, x, -shape), shape, 0))",
   "if(x <= 0, 0, _gamma_tail(rate * x, log(rate) + log(x), _fma(rate, x, -shape), shape, 1))",
   "_gamma_quantile(u, shape) / rate"},
  {"inverse_gamma", "shape, scale", "shape > 0 and scale > 0", "0", "inf",
   "if(x <= 0, -inf, if(_is_near_peak(shape, _fma(-shape, x, scale) / x),"
   "   _log_peak(shape) - _drop(shape, _fma(-shape, x, scale) / x) - log(x),"
   "   -(shape + 1) * log(x) - scale / x + (shape * log(scale) - lgamma(shape))))"
   "+ _require(shape > 0 and scale >= 0)",
   "if(x <= 0, -inf, _gamma_tail(scale / x, log(scale) - log(x), _inverse_excess(x, shape, scale), shape, 1))",
   "if(x <= 0, 0, _gamma_tail(scale / x, log(scale) - log(x), _inverse_excess(x, shape, scale), shape, 0))",
   "scale / _gamma_quantile(1 - u, shape)"},
  {"beta", "a, b", "a > 0 and b > 0", "0", "1",
   "if(x < 0 or x > 1, -inf, if(_is_near_peak(min(a, b), _beta_excess(x, a, b)),"
   "   (_log_peak(a) + _log_peak(b) - _log_peak(a + b)) - (log(x) + log1p(-x))"
   "   - _drop(a, _beta_excess(x, a, b)) - _drop(b, -_beta_excess(x, a, b)),"
   "   _x_log_y(a - 1, x) + if(b == 1 and x == 1, 0, (b - 1) * log1p(-x)) - _log_beta(a, b)))"
   "+ _require(a > 0 and b > 0)",
   "_beta_tail(x, a, b, 0)",
   "_beta_tail(x, a, b, 1)",
   "_beta_quantile(u, a, b)"},
  // The density goes as x^index.
  {"power_law", "index, low, high",
   "0 <= low and low < high and (low > 0 or index > -1) and (high < inf or index < -1)", "low", "high",
   "if(x < low or x > high, -inf, if(_is_huge(abs(index)),"
   "   index * _log_ratio(x, if(index > 0, high, low)), _x_log_y(index, x)))"
   "- _log_power_integral(index + 1, if(_is_huge(abs(index)), 1, index + 1), low, high)",
   "if(x <= low, -inf, if(x >= high, 0,"
   "   _power_law_tail(index + 1, _log_ratio(x, low), _log_ratio(high, x), _log_ratio(high, low))))",
   "if(x <= low, 0, if(x >= high, -inf,"
   "   _power_law_tail(-(index + 1), _log_ratio(high, x), _log_ratio(x, low), _log_ratio(high, low))))",
   "if(index == -1, low * exp(u * log(high / low)),"
   "   if(index < -1, low * exp(log1p(u * expm1((index + 1) * log(high / low))) / (index + 1)),"
   "      high * exp(log1p((1 - u) * expm1((index + 1) * log(low / high))) / (index + 1))))"},
  {"flat", "", "1", "-inf", "inf", "0", "", "", ""},
  {"poisson", "mean", "mean >= 0", "0", "inf",
   "if(_is_near_peak(x, mean - x), (_log_peak(x) - log(x)) - _drop(x, mean - x),"
   "   _x_log_y(x, mean) - mean - lgamma(abs(x) + 1))"
   "+ _require(mean >= 0) + _support(x >= 0 and x == floor(x))",
   "if(x < 0, -inf, if(x < 1, -mean, if(mean == 0, 0, _poisson_tail(floor(x), mean, 1))))",
   "if(x < 0, 0, _poisson_tail(floor(x), mean, 0))",
   "_poisson_quantile(u, mean)", true},
  // The second term restores what 1 - p lost to rounding, more cheaply than log1p would.
  {"bernoulli", "p", "p >= 0 and p <= 1", "0", "1",
   "log(if(x == 1, p, 1 - p)) + (x == 0) * _fma(-1, p, _fma(-1, if(x == 1, p, 1 - p), 1))"
   "+ _support(x == 0 or x == 1) + _require(p >= 0 and p <= 1)",
   "if(x < 0, -inf, if(x < 1, log1p(-p), 0))",
   "if(x < 0, 0, if(x < 1, log(p), -inf))",
   "u > 1 - p", true},
});

constexpr auto kHelpers = std::to_array<std::array<std::string_view, 2>>({
  {"_require(test)", "if(test, 0, 0 / 0)"},
  {"_support(test)", "if(test, 0, -inf)"},
  {"_clamp(x, low, high)", "min(max(x, low), high)"},
  // |x|, with a slope at 0 that agrees with a test of x > 0.
  {"_size(x)", "if(x > 0, x, -x)"},
  // Takes 0 log 0 as 0, and keeps the derivative by x where x is 0.
  {"_x_log_y(x, y)", "if(x == 0 and y == 0, 0, x * log(y))"},
  // log(a / b), precise where they are close. For b = 0 it is huge but finite, so that
  // exp(-n log(a / b)) has the derivative 0 by n, and not NaN.
  {"_log_ratio(a, b)", "if(abs(a - b) < b / 2, log1p((a - b) / b), min(log(a) - log(b), 1e290))"},
  // log p, given 1 - p too.
  {"_log_probability(p, rest)", "if(p < 0.5, log(p), log1p(-rest))"},
  {"_log_share(part, rest, whole)",
   "if(part <= 0, -inf, if(rest <= 0, 0, if(part < rest, log(part) - log(whole), log1p(-rest / whole))))"},

  // The standard normal's log CDF. erfc underflows below -38, so from -30 down the asymptotic
  // series serves, which is exact to rounding there.
  {"_log_phi(z)", "_log_phi_from(z, erfc(_size(z) / sqrt(2)) / 2, 1 / z^2)"},
  {"_log_phi_from(z, tail, r)",
   "if(z > 0, log1p(-tail), if(z > -30, log(tail), log("
   "  (1 - r * (1 - r * (3 - r * (15 - r * (105 - r * 945))))) / (-z * sqrt(2 * pi))) - z^2 / 2))"},
  // Beyond z and -z together.
  {"_log_both_tails(z)", "if(z < 1, log1p(-erf(z / sqrt(2))), log(2) + _log_phi(-z))"},
  // The lower tails of distributions whose centre is 0.
  {"_split_normal_tail(x, below, above)",
   "if(x < 0, _log_both_tails(-x / below) - log1p(above / below),"
   "   _log_probability((below + above * erf(x / above / sqrt(2))) / (below + above),"
   "                    erfc(x / above / sqrt(2)) / (1 + below / above)))"},
  // Past 1e8 scales, atan(r) is r to rounding, and r^2 may underflow in the derivative.
  {"_cauchy_tail(x, scale)",
   "if(x < -1e8 * scale, log(scale / pi) - log(-x),"
   "   if(x > 0, log1p(-atan2(scale, _size(x)) / pi), log(atan2(scale, _size(x)) / pi)))"},

  // With a huge shape, the terms of a plain log-density cancel near its peak. There it is written as
  // a series in the distance from the peak, as Loader does. Elsewhere they lose at most six digits.
  {"_is_huge(shape)", "_rarely(shape > 1e4)"},
  {"_series_reach()", "0.02"},
  {"_is_near_peak(shape, excess)", "_is_huge(shape) and abs(excess) < _series_reach() * shape"},
  // (r - log1p(r)) / r^2, within that reach.
  {"_log1p_rest(r)", "1 / 2 - r * (1 / 3 - r * (1 / 4 - r * (1 / 5 - r * (1 / 6 - r * (1 / 7 - r / 8)))))"},
  // If y is gamma(shape, 1): the log-density of log y at its peak, and how far it has dropped
  // where y = shape + excess.
  {"_log_peak(shape)", "log(shape / (2 * pi)) / 2 - 1 / (12 * shape)"},
  {"_drop(shape, excess)", "excess * (excess / shape) * _log1p_rest(excess / shape)"},
  // scale / x - shape, rounded once where the two are close.
  {"_inverse_excess(x, shape, scale)", "if(scale / x < shape / 2, scale / x - shape, _fma(-shape, x, scale) / x)"},
  // (a + b) x - a, with what the sum lost to rounding.
  {"_beta_excess(x, a, b)", "_fma(a + b, x, -a) + if(a < b, a - ((a + b) - b), b - ((a + b) - a)) * x"},
  {"_log_beta(a, b)",
   "if(_is_huge(max(a, b)), _log_huge_beta(if(a < b, a, b), if(a < b, b, a)),"
   "   lgamma(a) + lgamma(b) - lgamma(a + b))"},
  {"_log_huge_beta(a, huge)",
   "lgamma(a) - a * log(a + huge) + (a - (huge - 0.5) * log1p(a / huge)) + (1 / huge - 1 / (a + huge)) / 12"},
  {"_poisson_tail(k, mean, upper)", "_gamma_tail(mean, log(mean), (mean - k) - 1, k + 1, upper)"},

  // The derivative by nu goes as 1 / nu^2, so its terms cancel sooner than the value's do.
  {"_is_nearly_normal(nu)", "_rarely(nu > 300)"},
  // -(nu + 1) / 2 log1p(square / nu), for r = 1 / nu.
  {"_nearly_normal(square, r)", "-(1 + r) / 2 * square * (1 - square * r * _log1p_rest(square * r))"},
  {"_log_student_peak(nu)",
   "if(_is_nearly_normal(nu), -log(2 * pi) / 2 - (1 / 4 - (1 / 24 - 1 / (20 * nu^2)) / nu^2) / nu,"
   "   lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(nu * pi) / 2)"},

  // The log of the integral of exp(-rate t) from 0 to `span`, smooth through a rate of 0. The next
  // term of the series is below rounding.
  {"_log_decay(rate, span)",
   "if(rate * span < 1e-3, log(span) - rate * span / 2 + (rate * span)^2 / 24,"
   "   log(-expm1(-rate * span)) - log(rate))"},
  // The log of the integral of x^(n - 1), whose factor end^n is taken as end^power.
  {"_log_power_integral(n, power, low, high)",
   "power * log(if(n > 0, high, low)) + _log_decay(_size(n), _log_ratio(high, low))"
   "+ _require(if(n > 0, high < inf and low >= 0, low > 0 and (n < 0 or high < inf)))"},
  // With a density that goes as exp(n t), the log of the share of the first `part` of `whole`.
  {"_log_first_share(n, part, rest, whole)",
   "if(n > 0, -n * rest, 0) + (_log_decay(_size(n), part) - _log_decay(_size(n), whole))"},
  {"_power_law_tail(n, part, rest, whole)",
   "if(_log_first_share(n, part, rest, whole) < log(0.5), _log_first_share(n, part, rest, whole),"
   "   log1p(-exp(_log_first_share(-n, rest, part, whole))))"},
});
// clang-format on

special::Side SideOf(double upper) {
  return upper != 0 ? special::Side::kUpper : special::Side::kLower;
}

// The derivative by x is carried by log x alone, which is better scaled.
RowByRow::Values GammaTail(std::span<const double> a, const Routine::Outputs& wanted) {
  const special::LogTail tail =
      special::GammaTail({a[0], a[1], a[2]}, a[3], SideOf(a[4]), wanted[4] != nullptr);
  return {tail.value, 0, tail.by_x, 0, tail.by_shape[0]};
}

RowByRow::Values BetaTail(std::span<const double> a, const Routine::Outputs& wanted) {
  const special::LogTail tail = special::BetaTail(a[0], a[1], a[2], SideOf(a[3]),
                                                  wanted[2] != nullptr || wanted[3] != nullptr);
  return {tail.value, tail.by_x, tail.by_shape[0], tail.by_shape[1]};
}

RowByRow::Values StudentTail(std::span<const double> a, const Routine::Outputs& wanted) {
  const double z = a[0] / a[1];
  const special::LogTail tail = special::StudentTail(z, a[2], wanted[3] != nullptr);
  const double slope = tail.by_x / a[1];
  return {tail.value, slope / std::max(1.0, std::abs(z)), -slope * std::clamp(z, -1.0, 1.0),
          tail.by_shape[0]};
}

RowByRow::Values SkewNormalTail(std::span<const double> a, const Routine::Outputs& /*wanted*/) {
  const special::LogTail tail = special::SkewNormalTail(a[0], a[1]);
  return {tail.value, tail.by_x, tail.by_shape[0]};
}

}  // namespace

std::span<const Distribution> Distributions() { return kDistributions; }

void DefineDistributions(Library& library) {
  static const RowByRow gamma(GammaTail);
  static const RowByRow beta(BetaTail);
  static const RowByRow student(StudentTail);
  static const RowByRow skew_normal(SkewNormalTail);
  library.Define("_gamma_tail(x, log_x, x_less_shape, shape, upper)", &gamma);
  library.Define("_beta_tail(x, a, b, upper)", &beta);
  library.Define("_student_t_tail(x, scale, nu)", &student);
  library.Define("_skew_normal_tail(x, shape)", &skew_normal);
  for (const auto& [signature, body] : kHelpers) library.Define(signature, body);

  for (const Distribution& distribution : kDistributions) {
    const std::string_view name = distribution.name;
    const std::string rest =
        Cat(distribution.arguments.empty() ? "" : ", ", distribution.arguments, ")");
    library.Define(
        Cat(name, "_lpdf(x", rest), distribution.log_density,
        distribution.discrete ? "log of the probability of x" : "log of the density at x");
    library.Define(Cat("_", name, "_valid(x", rest), distribution.valid);
    library.Define(Cat("_", name, "_low(x", rest), distribution.low);
    library.Define(Cat("_", name, "_high(x", rest), distribution.high);
    if (distribution.quantile.empty()) continue;
    const std::string unless_invalid = Cat(" + _require(", distribution.valid, ")");
    library.Define(Cat(name, "_lcdf(x", rest), Cat(distribution.log_cdf, unless_invalid),
                   "log of the probability of x or less");
    library.Define(Cat(name, "_lccdf(x", rest), Cat(distribution.log_ccdf, unless_invalid),
                   "log of the probability of more than x");
    library.Define(Cat("_", name, "_draw(u", rest), distribution.quantile);
  }
}

}  // namespace steelyard
