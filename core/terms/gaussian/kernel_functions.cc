#include "absl/strings/str_join.h"
#include "core/terms/gaussian/kernel_formula.h"

namespace steelyard {

std::span<const KernelFunction> KernelFunctions() {
  using enum gp::Shape;
  static const std::vector<KernelFunction> functions = {
      {"exp_squared(scale)",
       "exp(-r^2 / 2), with r = distance / scale",
       {{kExpSquared, "1 / scale"}}},
      {"matern12(scale)", "exp(-r)", {{kExponential, "1 / scale"}}},
      // A critically damped oscillator.
      {"matern32(scale)",
       "(1 + s) exp(-s), with s = sqrt(3) r",
       {{kOscillator, "sqrt(3) / scale", "1"}}},
      {"matern52(scale)",
       "(1 + s + s^2 / 3) exp(-s), with s = sqrt(5) r",
       {{kMatern52, "sqrt(5) / scale"}}},
      {"rational_quadratic(scale, alpha)",
       "(1 + r^2 / (2 alpha))^-alpha",
       {{kRationalQuadratic, "1 / scale", "alpha"}}},
      {"periodic(period, gamma)",
       "exp(-gamma sin^2(pi distance / period))",
       {{kPeriodic, "pi / period", "gamma"}},
       /*needs_one_input=*/true},
      {"cosine(period)",
       "cos(2 pi distance / period)",
       {{kOscillator, "2 * pi / period"}},
       /*needs_one_input=*/true},
      {"sho(period, q)",
       "a damped oscillator, with its undamped period and quality factor",
       {{kOscillator, "2 * pi / period", "0.5 / q"}},
       /*needs_one_input=*/true},
      // Two oscillators that ring at the period and at half of it, with quality factors
      // 1/2 + q0 + dq and 1/2 + q0, and variances as 1 to f.
      {"rotation(period, q0, dq, f)",
       "a spotted star: two oscillators, at the period and at half of it",
       {{kOscillator, "2 * pi * (0.5 + q0 + dq) / (period * sqrt((q0 + dq) * (1 + q0 + dq)))",
         "0.5 / (0.5 + q0 + dq)", "1 / (1 + f)"},
        {kOscillator, "4 * pi * (0.5 + q0) / (period * sqrt(q0 * (1 + q0)))", "0.5 / (0.5 + q0)",
         "f / (1 + f)"}},
       /*needs_one_input=*/true},
  };
  return functions;
}

std::string LinearTimeKernelNames() {
  std::vector<std::string> names;
  for (const KernelFunction& function : KernelFunctions()) {
    if (gp::States(function.parts.front().shape) != 0) names.emplace_back(function.name());
  }
  return Cat(absl::StrJoin(names.begin(), names.end() - 1, ", "), " and ", names.back());
}

}  // namespace steelyard
