// Sums over independent normal variables: what every solver is left with in the end.
#pragma once

#include <span>

namespace steelyard::gp {

// The sum of log Normal(residual; 0, variance), for positive variances.
double IndependentLogDensity(std::span<const double> residuals, std::span<const double> variances);

}  // namespace steelyard::gp
