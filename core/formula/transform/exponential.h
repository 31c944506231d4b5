#pragma once

#include "core/formula/graph/graph.h"

namespace steelyard {

// Weights below this, and sums of them, cannot be told from 0.
inline constexpr double kUnseenWeight = 1e-120;

// A sum of plain weights within these limits is good to the last digit: weights that underflowed
// are far too small to matter, and its square neither underflows nor overflows.
inline constexpr double kLeastPlainSum = 1e-90, kMostPlainSum = 1e90;
inline bool IsWellScaled(double sum) { return sum > kLeastPlainSum && sum < kMostPlainSum; }

// exp(`logarithm`), for a node that the Fuser made. It undoes logarithms where it can: so
// log(x) + logaddexp(a, b) + c becomes x (exp(a + c) + exp(b + c)). It reads the same columns.
//
// Each row is right to 1e-13 or to within kUnseenWeight, or else it is not finite.
NodeId Exponential(Graph& graph, NodeId logarithm);

// Whether such a node adds a logaddexp, so that its exponential is quicker than it is.
bool IsMixture(const Graph& graph, NodeId logarithm);

}  // namespace steelyard
