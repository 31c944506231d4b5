// Adaptive Gauss-Kronrod quadrature, between the breaks of an integrand.
#pragma once

#include <span>
#include <vector>

#include "core/formula/integral/integrand.h"

namespace steelyard {

// An integral from a fixed start to some end.
struct Antiderivative {
  // For each end, the integrand's outputs, integrated. The derivatives count the jumps that move,
  // but not the limits. NaN where the integrand is undefined, or the tolerance was not met.
  std::vector<double> outputs;
  // The integrand just inside each end, and just inside the start.
  std::vector<double> at_ends;
  double at_start = 0;
};

// `ends` must lead away from `start`, upwards or downwards, and none may equal it or be NaN. The
// values do not depend on whether derivatives are taken too.
Antiderivative Integrate(const Integrand::At& integrand, double start,
                         std::span<const double> ends);

}  // namespace steelyard
