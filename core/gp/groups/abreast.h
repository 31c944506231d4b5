// Small dense problems, solved several at once: each has one lane of the machine's vectors.
#pragma once

#include "core/gp/solver.h"

namespace steelyard::gp {

// Solver::LogLikelihood for StripWidth() independent groups of one size, at most kMostRowsAbreast.
// Their rows take turns in the operands.
Likelihood SolveAbreast(const Kernel& kernel, const Operands& operands, const Adjoints* adjoints);

}  // namespace steelyard::gp
