// Differentiation that adds the derivatives to the graph as more nodes, so that they are staged,
// shared and run just as the values are. In the chain rule, zero times anything is zero.
#pragma once

#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/formula/graph/graph.h"

namespace steelyard {

// Reverse mode: the derivatives of the sum of seeds[i] * outputs[i] by each of `leaves`. Where a
// seed varies by row, the sum runs over the rows too, and a parameter's derivative is then made of
// kTotal nodes.
absl::StatusOr<std::vector<NodeId>> Differentiate(Graph& graph, std::span<const NodeId> outputs,
                                                  std::span<const NodeId> seeds,
                                                  std::span<const NodeId> leaves);

// Forward mode: the derivative of each output by `leaf`, row by row. No node may be a kSum.
absl::StatusOr<std::vector<NodeId>> DifferentiateForward(Graph& graph,
                                                         std::span<const NodeId> outputs,
                                                         NodeId leaf);

}  // namespace steelyard
