// Newton's method for more parameters than a Hessian could be stored for. Conjugate gradients solve
// each step, from products of the Hessian that are differences of gradients.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/infer/optimize/maximize.h"

namespace steelyard {

// Goes on from a rough peak, whose metric is diagonal, until a step would gain next to nothing. It
// has converged only if no direction was met in which the density curves up.
Peak PolishWithoutHessian(const LogDensity& density, Peak rough, const Execution& execution);

// One diagonal element of the inverse of minus the Hessian at a peak. Nothing if the density is
// flat, or curves up, in a direction that the coordinate has a part in.
std::optional<double> VarianceAt(const LogDensity& density, const Peak& peak, size_t coordinate,
                                 const Execution& execution);

// A coordinate with a large part in a direction in which the density is flat or curves up, if there
// is such a direction.
std::optional<size_t> FindLooseCoordinate(const LogDensity& density, const Peak& peak,
                                          const Execution& execution);

}  // namespace steelyard
