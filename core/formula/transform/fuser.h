// Rewrites the arithmetic of a graph's mixed stage as sums of products. As far as Fidelity allows,
// what is the same in all rows is factored out, and columns are added up beforehand. So
//
//     -0.5 * ((mb - offset - beta * c - M) / sigma)^2 - log(sigma)
//
// becomes two sums: r = (mb - offset) - beta c - M, then s0 + s1 r r.
// Products are never distributed over sums, which would cost digits. Nor is a product of rows ever
// formed without its scale, which could overflow.
#pragma once

#include <span>
#include <vector>

#include "core/formula/graph/graph.h"
#include "core/formula/transform/fidelity.h"

namespace steelyard {

// For each root, a node that varies by row and has the same value up to its last digits.
std::vector<NodeId> Fuse(Graph& graph, std::span<const NodeId> roots, const Premises& premises);

}  // namespace steelyard
