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

double Mod(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : std::copysign(rest, b);
}

double BitAnd(double a, double b) {
  const auto is_whole = [](double x) { return x == std::floor(x) && std::abs(x) <= kLargestWhole; };
  if (!is_whole(a) || !is_whole(b)) return kNaN;
  return static_cast<double>(static_cast<int64_t>(a) & static_cast<int64_t>(b));
}

double Log1pSquare(double x) {
  return x * x < kInfinity ? std::log1p(x * x) : 2 * std::log(std::abs(x));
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
  // Only log 0 is below -1000, and there the derivative by b is 0.
  {Op::kPower, "_power(a, b, log_a)", VALUE(std::pow(a, b)),
   {"b * _power(a, b - 1, log_a)", "y * max(log_a, -1000)", "0"}},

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
  {Op::kCeil, "ceil(x)", VALUE(std::ceil(a)), {"0"}, "the least integer not below x"},
  {Op::kRound, "round(x)", VALUE(std::nearbyint(a)), {"0"}, "the nearest integer; of two, the even one"},
  {Op::kSign, "sign(x)", VALUE(a > 0 ? 1 : a < 0 ? -1 : a), {"0"}, "-1, 0 or 1"},
  {Op::kMod, "mod(a, b)", VALUE(Mod(a, b)), {"1", "round((y - a) / b)"},
   "the remainder of a / b, with the sign of b"},
  {Op::kBitAnd, "bit_and(a, b)", VALUE(BitAnd(a, b)), {"0", "0"},
   "the bits that two integers share; NaN for a fraction, or beyond 2^53"},
  {Op::kMin, "min(a, b)", VALUE(Least(a, b)), {"a <= b", "b < a"}, "the lesser"},
  {Op::kMax, "max(a, b)", VALUE(Greatest(a, b)), {"a >= b", "b > a"}, "the greater"},

  {Op::kSin, "sin(x)", VALUE(std::sin(a)), {"cos(x)"}, "sine, of radians"},
  {Op::kCos, "cos(x)", VALUE(std::cos(a)), {"-sin(x)"}, "cosine, of radians"},
  {Op::kTan, "tan(x)", VALUE(std::tan(a)), {"1 + y^2"}, "tangent, of radians"},
  {Op::kAsin, "asin(x)", VALUE(std::asin(a)), {"1 / sqrt((1 - x) * (1 + x))"}, "inverse sine"},
  {Op::kAcos, "acos(x)", VALUE(std::acos(a)), {"-1 / sqrt((1 - x) * (1 + x))"}, "inverse cosine"},
  {Op::kAtan, "atan(x)", VALUE(std::atan(a)), {"1 / (1 + x^2)"}, "inverse tangent"},
  {Op::kAtan2, "atan2(a, b)", VALUE(std::atan2(a, b)), {"1 / (b + a * (a / b))", "-1 / (a + b * (b / a))"},
   "the angle of the point (b, a), from -pi to pi"},
  {Op::kSinh, "sinh(x)", VALUE(std::sinh(a)), {"cosh(x)"}, "hyperbolic sine"},
  {Op::kCosh, "cosh(x)", VALUE(std::cosh(a)), {"sinh(x)"}, "hyperbolic cosine"},
  {Op::kTanh, "tanh(x)", VALUE(std::tanh(a)), {"4 * exp(-2 * abs(x)) / (1 + exp(-2 * abs(x)))^2"}, "hyperbolic tangent"},

  {Op::kErf, "erf(x)", VALUE(std::erf(a)), {"2 / sqrt(pi) * exp(-x^2)"}, "error function"},
  {Op::kErfc, "erfc(x)", VALUE(std::erfc(a)), {"-2 / sqrt(pi) * exp(-x^2)"},
   "1 - erf(x), precise for large x"},
  {Op::kLgamma, "lgamma(x)", VALUE(special::LogGamma(a)), {"_digamma(x)"}, "log |Gamma(x)|"},
  {Op::kLogistic, "logistic(x)", VALUE(1 / (1 + std::exp(-a))), {"y * logistic(-x)"}, "1 / (1 + exp(-x))"},
  {Op::kLogAddExp, "logaddexp(a, b)", VALUE(LogAddExp(a, b)), {"exp(a - y)", "exp(b - y)"},
   "log(exp(a) + exp(b)), without overflow"},
  {Op::kIsFinite, "isfinite(x)", VALUE(std::isfinite(a)), {"0"}, "0 for NaN or an infinity, else 1"},

  {Op::kDigamma, "_digamma(x)", VALUE(special::Digamma(a)), {}},
  {Op::kChain, "_chain(adjoint, partial, sum)", VALUE(AddLink(a, b, c)), {}},
  {Op::kWeight, "_weight(x)", VALUE(a < kLeastPowerOfWeight ? 0 : std::exp2(a)), {"y * log(2)"}},
  {Op::kWithin, "_within(x, most)", VALUE(a >= 0 && a <= b ? a : kNaN), {"1", "0"}},
  // Marks a test that seldom holds, so that what it guards can be kept off the usual path.
  {Op::kRarely, "_rarely(test)", VALUE(a), {"0"}},
  // Rounded once, so that a b and c may cancel.
  {Op::kMulAdd, "_fma(a, b, c)", VALUE(std::fma(a, b, c)), {"b", "a", "1"}},
  // log(1 + x^2), to within the rounding of 1 + x^2. Neither it nor its derivative overflows.
  {Op::kLog1pSquare, "_log1p_square(x)", VALUE(Log1pSquare(a)), {"2 * _over_1p_square(x)"}},
  {Op::kOverOnePlusSquare, "_over_1p_square(x)", VALUE(a * a < kInfinity ? a / (1 + a * a) : 1 / a), {}},

  {Op::kNormalQuantile, "_normal_quantile(p)", VALUE(special::NormalQuantile(a)), {}},
  {Op::kStudentQuantile, "_student_t_quantile(p, nu)", VALUE(special::StudentQuantile(a, b)), {}},
  {Op::kSkewQuantile, "_skew_normal_quantile(p, shape)", VALUE(special::SkewNormalQuantile(a, b)), {}},
  {Op::kGammaQuantile, "_gamma_quantile(p, shape)", VALUE(special::GammaQuantile(a, b)), {}},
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
