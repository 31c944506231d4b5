#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "core/formula/graph/graph.h"

namespace steelyard {

// `root`, rebuilt and simplified with some of its nodes replaced.
NodeId Substitute(Graph& graph, NodeId root,
                  absl::FunctionRef<std::optional<NodeId>(NodeId)> replacement);

// The same, but rebuilt in another graph. What only the replaced nodes need is copied too.
NodeId CopyInto(Graph& into, const Graph& from, NodeId root,
                absl::FunctionRef<std::optional<NodeId>(NodeId)> replacement);

}  // namespace steelyard
