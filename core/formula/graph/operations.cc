#include "core/formula/graph/operations.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/base/numbers.h"
#include "core/simd/special.h"

namespace steelyard {
namespace {

// Unlike std::fmin and std::fmax, these pass a NaN on.
double Least(double a, double b) { return a <= b || std::isnan(a) ? a : b; }
double Greatest(double a, double b) { return a >= b || std::isnan(a) ? a : b; }

double LogAddExp(double a, double b) {
  return Greatest(a, b) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
}

#define VALUE(expression)                                                               \
  []([[maybe_unused]] double a, [[maybe_unused]] double b, [[maybe_unused]] double c) { \
    return static_cast<double>(expression);                                             \
  }

// clang-format off
constexpr auto kOperations = std::to_array<Operation>({
  {Op::kAdd, "_add(a, b)", VALUE(a + b), {"1", "1"}},
  {Op::kSubtract, "_subtract(a, b)", VALUE(a - b), {"1", "-1"}},
  {Op::kMultiply, "_multiply(a, b)", VALUE(a * b), {"b", "a"}},
  {Op::kDivide, "_divide(a, b)", VALUE(a / b), {"1 / b", "-y * (1 / b)"}},
  {Op::kNegate, "_negate(a)", VALUE(-a), {"-1"}},
  // log a is an argument so that it is staged: a column's logarithm is taken once.
  {Op::kPower, "_power(a, b, log_a)", VALUE(std::pow(a, b)),
   {"b * _power(a, b - 1, log_a)", "y * log_a", "0"}},

  {Op::kLess, "_less(a, b)", VALUE(a < b), {"0", "0"}},
  {Op::kLessOrEqual, "_less_or_equal(a, b)", VALUE(a <= b), {"0", "0"}},
  {Op::kEqual, "_equal(a, b)", VALUE(a == b), {"0", "0"}},
  {Op::kNotEqual, "_not_equal(a, b)", VALUE(a != b), {"0", "0"}},
  {Op::kAnd, "_and(a, b)", VALUE(a != 0 && b != 0), {"0", "0"}},
  {Op::kOr, "_or(a, b)", VALUE(a != 0 || b != 0), {"0", "0"}},
  {Op::kIf, "if(test, a, b)", VALUE(a != 0 ? b : c), {"0", "test != 0", "test == 0"},
   "a where the test holds, else b"},

  {Op::kExp, "exp(x)", VALUE(std::exp(a)), {"y"}, "e to the power x"},
  {Op::kExpm1, "expm1(x)", VALUE(std::expm1(a)), {"exp(x)"}, "exp(x) - 1, precise near 0"},
  {Op::kLog, "log(x)", VALUE(std::log(a)), {"1 / x"}, "natural logarithm"},
  {Op::kLog1p, "log1p(x)", VALUE(std::log1p(a)), {"1 / (1 + x)"}, "log(1 + x), precise near 0"},
  {Op::kLog10, "log10(x)", VALUE(std::log10(a)), {"(1 / x) / log(10)"}, "logarithm to base 10"},
  {Op::kSqrt, "sqrt(x)", VALUE(std::sqrt(a)), {"0.5 * (1 / y)"}, "square root"},
  {Op::kAbs, "abs(x)", VALUE(std::abs(a)), {"(x > 0) - (x < 0)"}, "absolute value"},
  {Op::kFloor, "floor(x)", VALUE(std::floor(a)), {"0"}, "the greatest integer not above x"},
  {Op::kMin, "min(a, b)", VALUE(Least(a, b)), {"a <= b", "b < a"}, "the lesser"},
  {Op::kMax, "max(a, b)", VALUE(Greatest(a, b)), {"a >= b", "b > a"}, "the greater"},

  {Op::kSin, "sin(x)", VALUE(std::sin(a)), {"cos(x)"}, "sine, of radians"},
  {Op::kCos, "cos(x)", VALUE(std::cos(a)), {"-sin(x)"}, "cosine, of radians"},
  {Op::kTan, "tan(x)", VALUE(std::tan(a)), {"1 + y^2"}, "tangent, of radians"},
  {Op::kAsin, "asin(x)", VALUE(std::asin(a)), {"1 / sqrt(1 - x^2)"}, "inverse sine"},
  {Op::kAcos, "acos(x)", VALUE(std::acos(a)), {"-1 / sqrt(1 - x^2)"}, "inverse cosine"},
  {Op::kAtan, "atan(x)", VALUE(std::atan(a)), {"1 / (1 + x^2)"}, "inverse tangent"},
  {Op::kAtan2, "atan2(a, b)", VALUE(std::atan2(a, b)), {"b / (a^2 + b^2)", "-a / (a^2 + b^2)"},
   "the angle of the point (b, a), from -pi to pi"},
  {Op::kSinh, "sinh(x)", VALUE(std::sinh(a)), {"cosh(x)"}, "hyperbolic sine"},
  {Op::kCosh, "cosh(x)", VALUE(std::cosh(a)), {"sinh(x)"}, "hyperbolic cosine"},
  {Op::kTanh, "tanh(x)", VALUE(std::tanh(a)), {"1 - y^2"}, "hyperbolic tangent"},

  {Op::kErf, "erf(x)", VALUE(std::erf(a)), {"2 / sqrt(pi) * exp(-x^2)"}, "error function"},
  {Op::kErfc, "erfc(x)", VALUE(std::erfc(a)), {"-2 / sqrt(pi) * exp(-x^2)"},
   "1 - erf(x), precise for large x"},
  {Op::kLgamma, "lgamma(x)", VALUE(special::LogGamma(a)), {"_digamma(x)"}, "log |Gamma(x)|"},
  {Op::kLogistic, "logistic(x)", VALUE(1 / (1 + std::exp(-a))), {"y * (1 - y)"}, "1 / (1 + exp(-x))"},
  {Op::kLogAddExp, "logaddexp(a, b)", VALUE(LogAddExp(a, b)), {"exp(a - y)", "exp(b - y)"},
   "log(exp(a) + exp(b)), without overflow"},
  {Op::kIsFinite, "isfinite(x)", VALUE(std::isfinite(a)), {"0"}, "0 for NaN or an infinity, else 1"},

  {Op::kDigamma, "_digamma(x)", VALUE(special::Digamma(a)), {}},
  {Op::kChain, "_chain(adjoint, partial, sum)", VALUE(AddLink(a, b, c)), {}},
  {Op::kWeight, "_weight(x)", VALUE(a < kLeastPowerOfWeight ? 0 : std::exp2(a)), {"y * log(2)"}},
  {Op::kWithin, "_within(x, most)", VALUE(a >= 0 && a <= b ? a : kNaN), {"1", "0"}},

  {Op::kNormalQuantile, "_normal_quantile(p)", VALUE(special::NormalQuantile(a)), {}},
  {Op::kStudentCdf, "_student_t_cdf(x, nu)", VALUE(special::StudentCdf(a, b)),
   {"exp(student_t_lpdf(x, nu, 0, 1))"}},
  {Op::kStudentQuantile, "_student_t_quantile(p, nu)", VALUE(special::StudentQuantile(a, b)), {}},
  {Op::kSkewCdf, "_skew_normal_cdf(x, shape)", VALUE(special::SkewNormalCdf(a, b)),
   {"exp(skew_normal_lpdf(x, 0, 1, shape))", "-exp(-x^2 * (1 + shape^2) / 2) / (pi * (1 + shape^2))"}},
  {Op::kSkewQuantile, "_skew_normal_quantile(p, shape)", VALUE(special::SkewNormalQuantile(a, b)), {}},
  {Op::kGammaLower, "_gamma_lower_tail(x, shape)", VALUE(special::GammaLowerTail(a, b)),
   {"exp(gamma_lpdf(x, shape, 1))"}},
  {Op::kGammaUpper, "_gamma_upper_tail(x, shape)", VALUE(special::GammaUpperTail(a, b)),
   {"-exp(gamma_lpdf(x, shape, 1))"}},
  {Op::kGammaQuantile, "_gamma_quantile(p, shape)", VALUE(special::GammaQuantile(a, b)), {}},
  {Op::kBetaCdf, "_beta_cdf(x, a, b)", VALUE(special::BetaCdf(a, b, c)), {"exp(beta_lpdf(x, a, b))"}},
  {Op::kBetaQuantile, "_beta_quantile(p, a, b)", VALUE(special::BetaQuantile(a, b, c)), {}},
  {Op::kPoissonQuantile, "_poisson_quantile(p, mean)", VALUE(special::PoissonQuantile(a, b)), {}},
});
// clang-format on

#undef VALUE

static_assert(kOperations.size() == static_cast<size_t>(Op::kConstant));
static_assert(std::ranges::is_sorted(kOperations, {}, &Operation::op));

}  // namespace

std::span<const Operation> Operations() { return kOperations; }

}  // namespace steelyard
