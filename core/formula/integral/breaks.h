// Finds the places at which an integrand may jump, bend or peak.
#pragma once

#include <cstddef>
#include <vector>

#include "core/formula/integral/integrand.h"

namespace steelyard {

// A switch changes sign between two neighbouring doubles.
struct Break {
  double below;
  double above;
  // The one of the two at which the switch is not positive, and so 0 if it is anywhere.
  double root;
  size_t number;
};

// The breaks strictly between two limits, which may be infinite, in increasing order. Each place
// comes once, with a jump if it has one. A switch that changes sign twice within 1/20 of the range
// may be missed.
std::vector<Break> FindBreaks(const Integrand::At& integrand, double low, double high);

}  // namespace steelyard
