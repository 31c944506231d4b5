#include "core/formula/graph/substitute.h"

namespace steelyard {

NodeId Substitute(Graph& graph, NodeId root,
                  absl::FunctionRef<std::optional<NodeId>(NodeId)> replacement) {
  return graph.AsConstant(root) ? root : CopyInto(graph, graph, root, replacement);
}

NodeId CopyInto(Graph& into, const Graph& from, NodeId root,
                absl::FunctionRef<std::optional<NodeId>(NodeId)> replacement) {
  absl::flat_hash_map<NodeId, NodeId> rebuilt;
  for (const NodeId id : from.Needs({{root}})) {
    Node node = from[id];
    for (NodeId& argument : node.arguments) argument = rebuilt[argument];
    const std::optional<NodeId> other = replacement(id);
    rebuilt[id] = other ? *other : into.Insert(std::move(node));
  }
  return rebuilt[root];
}

}  // namespace steelyard
