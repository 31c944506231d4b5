// Sums over independent normal variables. Every solver reduces its problem to one.
#pragma once

#include <numbers>
#include <span>

namespace steelyard::gp {

// With this variance a residual of 0 has a density of 1, so it can pad a sum.
inline constexpr double kNeutralVariance = std::numbers::inv_pi / 2;

// The sum of log Normal(residual; 0, variance), for positive variances. Without `log_det`, that of
// -residual^2 / (2 variance) alone.
double IndependentLogDensity(std::span<const double> residuals, std::span<const double> variances,
                             bool log_det = true);

}  // namespace steelyard::gp
