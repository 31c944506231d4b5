#include "core/formula/language/distributions.h"

#include <array>

#include "core/formula/language/library.h"

namespace steelyard {
namespace {

// Sums are arranged so that what depends on the arguments alone stands apart, and is staged.
// clang-format off
constexpr auto kDistributions = std::to_array<Distribution>({
  {"normal", "mean, sd", "-inf", "inf",
   "-0.5 * ((x - mean) / sd)^2 - (log(sd) + log(2 * pi) / 2)",
   "_log_phi((x - mean) / sd) + _require(sd > 0)",
   "mean + sd * _normal_quantile(u)"},
  {"half_normal", "sd", "0", "inf",
   "normal_lpdf(x, 0, sd) + log(2) + _support(x >= 0)",
   "_log_one_minus(erf(max(x, 0) / sd / sqrt(2)), erfc(max(x, 0) / sd / sqrt(2))) + _require(sd > 0)",
   "-sd * _normal_quantile((1 - u) / 2)"},
  {"split_normal", "peak, sd_low, sd_high", "-inf", "inf",
   "-0.5 * ((x - peak) * if(x < peak, 1 / sd_low, 1 / sd_high))^2"
   "+ (log(2 / pi) / 2 - log(sd_low + sd_high) + _require(sd_low > 0 and sd_high > 0))",
   "if(x < peak, log(2 * sd_low / (sd_low + sd_high)) + normal_lcdf(x, peak, sd_low),"
   "   log1p(-sd_high / (sd_low + sd_high) * erfc((x - peak) / sd_high / sqrt(2))))"
   "+ _require(sd_low > 0 and sd_high > 0)",
   "peak + if(u * (sd_low + sd_high) < sd_low,"
   "          sd_low * _normal_quantile(min(u * (sd_low + sd_high) / (2 * sd_low), 0.5)),"
   "          -sd_high * _normal_quantile(min((1 - u) * (sd_low + sd_high) / (2 * sd_high), 0.5)))"},
  {"skew_normal", "location, scale, shape", "-inf", "inf",
   "normal_lpdf(x, location, scale) + log(2) + _log_phi(shape * ((x - location) / scale))",
   "log(_skew_normal_cdf((x - location) / scale, shape)) + _require(scale > 0)",
   "location + scale * _skew_normal_quantile(u, shape)"},
  {"log_normal", "mu, sigma", "0", "inf",
   "if(x <= 0, -inf, normal_lpdf(log(x), mu, sigma) - log(x))",
   "if(x <= 0, -inf, normal_lcdf(log(x), mu, sigma))",
   "exp(mu + sigma * _normal_quantile(u))"},
  {"student_t", "nu, location, scale", "-inf", "inf",
   "-(nu + 1) / 2 * log1p(((x - location) / scale)^2 / nu)"
   "+ (lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(nu * pi) / 2 - log(scale))",
   "log(_student_t_cdf((x - location) / scale, nu)) + _require(scale > 0)",
   "location + scale * _student_t_quantile(u, nu)"},
  {"cauchy", "location, scale", "-inf", "inf",
   "-log1p(((x - location) / scale)^2) - log(pi * scale)",
   "log(atan2(scale, location - x) / pi)",
   "location + scale * tan(pi * (u - 0.5))"},
  {"half_cauchy", "scale", "0", "inf",
   "cauchy_lpdf(x, 0, scale) + log(2) + _support(x >= 0)",
   "log(2 / pi * atan(max(x, 0) / scale)) + _require(scale > 0)",
   "scale * tan(pi / 2 * u)"},
  {"uniform", "low, high", "low", "high",
   "_support(x >= low and x <= high) - log(high - low)",
   "log(_clamp(x, low, high) - low) - log(high - low)",
   "low + u * (high - low)"},
  {"log_uniform", "low, high", "low", "high",
   "if(x < low or x > high, -inf, -log(x)) - log(log(high) - log(low))",
   "if(x <= low, -inf, uniform_lcdf(log(x), log(low), log(high)))",
   "low * exp(u * log(high / low))"},
  {"exponential", "rate", "0", "inf",
   "log(rate) - rate * x + _support(x >= 0)",
   "_log_one_minus(-expm1(-rate * max(x, 0)), exp(-rate * max(x, 0))) + _require(rate > 0)",
   "-log1p(-u) / rate"},
  {"gamma", "shape, rate", "0", "inf",
   "if(x < 0, -inf, _x_log_y(shape - 1, x) - rate * x)"
   "+ (shape * log(rate) - lgamma(shape) + _require(shape > 0))",
   "log(_gamma_lower_tail(rate * x, shape)) + _require(rate > 0)",
   "_gamma_quantile(u, shape) / rate"},
  {"inverse_gamma", "shape, scale", "0", "inf",
   "if(x <= 0, -inf, -(shape + 1) * log(x) - scale / x)"
   "+ (shape * log(scale) - lgamma(shape) + _require(shape > 0))",
   "if(x <= 0, -inf, log(_gamma_upper_tail(scale / x, shape))) + _require(scale > 0)",
   "scale / _gamma_quantile(1 - u, shape)"},
  {"beta", "a, b", "0", "1",
   "if(x < 0 or x > 1, -inf, _x_log_y(a - 1, x) + _x_log_y(b - 1, 1 - x))"
   "+ (lgamma(a + b) - lgamma(a) - lgamma(b) + _require(a > 0 and b > 0))",
   "log(_beta_cdf(x, a, b))",
   "_beta_quantile(u, a, b)"},
  // The density goes as x^index.
  {"power_law", "index, low, high", "low", "high",
   "if(x < low or x > high, -inf, _x_log_y(index, x)) - _log_power_integral(index + 1, low, high)",
   "if(x <= low, -inf, _log_power_integral(index + 1, low, min(x, high)))"
   "- _log_power_integral(index + 1, low, high)",
   "if(index == -1, low * exp(u * log(high / low)),"
   "   if(index < -1, low * exp(log1p(u * expm1((index + 1) * log(high / low))) / (index + 1)),"
   "      high * exp(log1p((1 - u) * expm1((index + 1) * log(low / high))) / (index + 1))))"},
  {"flat", "", "-inf", "inf", "0", "", ""},
  {"poisson", "mean", "0", "inf",
   "_x_log_y(x, mean) - mean + _require(mean >= 0) + if(x < 0, -inf, -lgamma(x + 1))",
   "if(x < 0, -inf, log(_gamma_upper_tail(mean, floor(x) + 1))) + _require(mean >= 0)",
   "_poisson_quantile(u, mean)", true},
  {"bernoulli", "p", "0", "1",
   "log(if(x == 1, p, 1 - p)) + _support(x == 0 or x == 1) + _require(p >= 0 and p <= 1)",
   "if(x < 0, -inf, if(x < 1, log1p(-p), 0)) + _require(p >= 0 and p <= 1)",
   "u > 1 - p", true},
});

constexpr auto kHelpers = std::to_array<std::array<std::string_view, 2>>({
  {"_require(test)", "if(test, 0, 0 / 0)"},
  {"_support(test)", "if(test, 0, -inf)"},
  {"_clamp(x, low, high)", "min(max(x, low), high)"},
  // Takes 0 log 0 as 0, and keeps the derivative by x where x is 0.
  {"_x_log_y(x, y)", "if(x == 0 and y == 0, 0, x * log(y))"},
  // log p, given 1 - p too.
  {"_log_one_minus(p, rest)", "if(p < 0.5, log(p), log1p(-rest))"},
  // The standard normal's log CDF. erfc underflows far below, where the asymptotic series serves.
  {"_log_phi(z)", "_log_phi_from(z, erfc(if(z > 0, z, -z) / sqrt(2)) / 2, 1 / z^2)"},
  {"_log_phi_from(z, tail, r)",
   "if(z > 0, log1p(-tail), if(z > -30, log(tail), log("
   "  (1 - r * (1 - r * (3 - r * (15 - r * (105 - r * 945))))) / (-z * sqrt(2 * pi))) - z^2 / 2))"},
  // The log of the integral of x^(n - 1), smooth through n = 0.
  {"_log_power_integral(n, low, high)",
   "if(abs(n * log(high / low)) < 1e-3,"
   "   n * log(low * high) / 2 + log(log(high / low)) + (n * log(high / low))^2 / 24,"
   "   if(n > 0, n * log(high) + log(-expm1(n * log(low / high)) / n),"
   "      n * log(low) + log(expm1(n * log(high / low)) / n)))"},
});
// clang-format on

}  // namespace

std::span<const Distribution> Distributions() { return kDistributions; }

void DefineDistributions(Library& library) {
  for (const auto& [signature, body] : kHelpers) library.Define(signature, body);
  for (const Distribution& distribution : kDistributions) {
    const std::string_view name = distribution.name;
    const std::string rest =
        Cat(distribution.arguments.empty() ? "" : ", ", distribution.arguments, ")");
    library.Define(
        Cat(name, "_lpdf(x", rest), distribution.log_density,
        distribution.discrete ? "log of the probability of x" : "log of the density at x");
    library.Define(Cat("_", name, "_low(x", rest), distribution.low);
    library.Define(Cat("_", name, "_high(x", rest), distribution.high);
    if (distribution.quantile.empty()) continue;
    library.Define(Cat(name, "_lcdf(x", rest), distribution.log_cdf,
                   "log of the probability of x or less");
    library.Define(Cat("_", name, "_draw(u", rest), distribution.quantile);
  }
}

}  // namespace steelyard
