#include "core/formula/graph/substitute.h"

namespace steelyard {

NodeId Substitute(Graph& graph, NodeId root,
                  absl::FunctionRef<std::optional<NodeId>(NodeId)> replacement) {
  if (graph.AsConstant(root)) return root;
  absl::flat_hash_map<NodeId, NodeId> rebuilt;
  for (const NodeId id : graph.Needs({{root}})) {
    Node node = graph[id];
    for (NodeId& argument : node.arguments) argument = rebuilt[argument];
    const std::optional<NodeId> other = replacement(id);
    rebuilt[id] = other ? *other : graph.Insert(std::move(node));
  }
  return rebuilt[root];
}

}  // namespace steelyard
