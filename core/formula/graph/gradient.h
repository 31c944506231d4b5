// Reverse-mode differentiation that adds the derivatives to the graph as more nodes, so that
// they are staged, shared and run just as the values are.
#pragma once

#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/formula/graph/fuser.h"
#include "core/formula/graph/graph.h"

namespace steelyard {

// The derivatives of the sum of seeds[i] * outputs[i] by each of `leaves`. The outputs must
// come from `fuser`. Where a seed varies by row, the sum runs over the rows too, and a
// parameter's derivative is then made of kTotal nodes.
absl::StatusOr<std::vector<NodeId>> Differentiate(Graph& graph, Fuser& fuser,
                                                  std::span<const NodeId> outputs,
                                                  std::span<const NodeId> seeds,
                                                  std::span<const NodeId> leaves);

}  // namespace steelyard
