// A costly function of a position, as a quadratic in a few cheap functions of that position. They
// are chosen from many candidates, so the quadratic can follow a ridge that bends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/infer/metric.h"

namespace steelyard {

// A function's value at a position, and then its slope by each whitened coordinate.
using Jet = std::vector<double>;

struct Observation {
  Jet target = {};
  // The jets of all the candidates, end to end.
  std::vector<double> candidates = {};
  // From 0 to 1.
  double weight = 1;
};

// v' C v, where v is 1 followed by the whitened values of the chosen candidates.
struct Quadratic {
  std::vector<uint32_t> chosen = {};
  std::vector<double> centre = {};
  Metric shape = {};
  // The symmetric C, in full.
  std::vector<double> coefficients = {};

  // Sets the derivative by each value, unless `slopes` is empty.
  double Evaluate(std::span<const double> values, std::span<double> slopes) const;
};

// Weighted least squares, on values and slopes. It takes the first candidates, one for each
// coordinate, and then adds whichever best explains the residuals, for as long as that pays.
Quadratic FitQuadratic(std::span<const Observation> observations, const Execution& execution);

}  // namespace steelyard
