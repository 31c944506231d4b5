#pragma once

#include "core/formula/graph/graph.h"

namespace steelyard {

// Weights below this, and sums of them, cannot be told from 0.
inline constexpr double kUnseenWeight = 1e-120;

// exp(`logarithm`), for a node that the Fuser made. It undoes logarithms where it can: so
// log(x) + logaddexp(a, b) + c becomes x (exp(a + c) + exp(b + c)). It reads the same columns.
//
// Each row is right to 1e-13 or to within kUnseenWeight, or else it is not finite.
NodeId Exponential(Graph& graph, NodeId logarithm);

}  // namespace steelyard
