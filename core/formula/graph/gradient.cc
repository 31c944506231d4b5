#include "core/formula/graph/gradient.h"

#include <ranges>

#include "core/formula/language/binder.h"

namespace steelyard {
namespace {

class Differentiator {
 public:
  Differentiator(Graph& graph, Fuser& fuser) : graph_(graph), fuser_(fuser) {}

  // Adds to a node's adjoint.
  void Push(NodeId id, const Product& part) {
    if (!graph_[id].varies_by_point() || part.scale == Graph::kZero) return;
    if (graph_[id].varies_by_row()) {
      row_adjoints_[id].push_back(part);
    } else if (part.a == Graph::kOne) {
      Accumulate(id, part.scale, Graph::kOne);
    } else {
      Accumulate(id, part.scale, graph_.Apply(Op::kTotal, {part.a, part.b}));
    }
  }

  // Hands a node's finished adjoint on to its arguments.
  absl::Status PassBack(NodeId id) {
    const Node node = graph_[id];
    const Product adjoint = AdjointOf(id);
    if (adjoint.scale == Graph::kZero || node.op == Op::kSearch) return absl::OkStatus();
    if (node.op == Op::kSum) {
      PassThroughSum(node, adjoint);
    } else if (node.op == Op::kLookup) {
      PassThroughLookup(node, adjoint);
    } else {
      for (size_t i = 0; i < node.arguments.size(); ++i) {
        if (!graph_[node.arguments[i]].varies_by_point()) continue;
        ASSIGN_OR_RETURN(const NodeId partial, Partial(id, i));
        if (node.varies_by_row()) {
          const Product factor = fuser_.Factor(partial);
          Push(node.arguments[i], {Scale(adjoint.scale, factor.scale), adjoint.a, factor.a});
        } else {
          Accumulate(node.arguments[i], adjoint.scale, partial);
        }
      }
    }
    return absl::OkStatus();
  }

  // As one node.
  NodeId Result(NodeId id) {
    if (!graph_[id].varies_by_row()) return AdjointOf(id).scale;
    return MakeSum(graph_, Op::kAdjointSum, Graph::kZero, row_adjoints_[id]);
  }

 private:
  // As scale * a, which leaves the scale to be applied once an evaluation, to the totals.
  Product AdjointOf(NodeId id) {
    if (!graph_[id].varies_by_row()) return {.scale = adjoints_[id]};
    const std::vector<Product>& parts = row_adjoints_[id];
    if (parts.empty()) return {.scale = Graph::kZero};
    if (parts.size() > 1) return {.a = Result(id)};
    return {.scale = parts[0].scale, .a = RowProduct(parts[0].a, parts[0].b)};
  }

  void Accumulate(NodeId id, NodeId adjoint, NodeId partial) {
    NodeId& sum = adjoints_[id];
    sum = sum == Graph::kZero && partial == Graph::kOne
              ? adjoint
              : graph_.Apply(Op::kChain, {adjoint, partial, sum});
  }

  NodeId Scale(NodeId a, NodeId b) { return b == Graph::kZero ? b : graph_.Multiply(a, b); }

  NodeId RowProduct(NodeId a, NodeId b) {
    return b == Graph::kOne ? a
                            : MakeSum(graph_, Op::kAdjointSum, Graph::kZero, {{{.a = a, .b = b}}});
  }

  void PassThroughSum(const Node& sum, const Product& adjoint) {
    Push(sum.arguments.front(), adjoint);
    for (auto [scale, a, b] : ProductsOf(sum)) {
      // The product below is then the one that a's own adjoint needs.
      if (!graph_[a].varies_by_point() && b != Graph::kOne) std::swap(a, b);
      Push(scale, {adjoint.scale, RowProduct(adjoint.a, b), a});
      const NodeId both = Scale(adjoint.scale, scale);
      if (a == b) {
        Push(a, {graph_.Add(both, both), adjoint.a, a});
      } else {
        Push(a, {both, adjoint.a, b});
        Push(b, {both, adjoint.a, a});
      }
    }
  }

  void PassThroughLookup(const Node& lookup, const Product& adjoint) {
    const NodeId position = lookup.arguments.front();
    const uint32_t count = lookup.arguments.size() - 1;
    const bool by_row = lookup.varies_by_row();
    const NodeId totals =
        by_row ? graph_.Insert(
                     {.op = Op::kGroupTotals, .arguments = {adjoint.a, position}, .index = count})
               : 0;
    for (uint32_t i = 0; i < count; ++i) {
      if (!graph_[lookup.arguments[i + 1]].varies_by_point()) continue;
      Accumulate(lookup.arguments[i + 1], adjoint.scale,
                 by_row ? graph_.Insert({.op = Op::kElement, .arguments = {totals}, .index = i})
                        : graph_.Apply(Op::kEqual, {position, graph_.Constant(i)}));
    }
  }

  absl::StatusOr<NodeId> Partial(NodeId id, size_t argument) {
    Node node = graph_[id];
    if (node.op == Op::kRoutine) {
      return graph_.Insert(
          {.op = Op::kElement, .arguments = {id}, .index = static_cast<uint32_t>(argument + 1)});
    }
    if (node.op == Op::kCurve) {
      node.index = argument + 1;
      return graph_.Insert(std::move(node));
    }
    const Function& function = Library::Standard().functions()[static_cast<size_t>(node.op)];
    const std::string_view rule = OperationOf(node.op).derivatives[argument];
    if (rule.empty()) {
      return BadInput("the function ", function.name().substr(1),
                      " has no derivative by its argument '", function.arguments()[argument].text,
                      "', so that may not depend on a parameter");
    }
    Bindings bindings = {{"y", id}};
    for (size_t i = 0; i < node.arguments.size(); ++i) {
      bindings.emplace_back(function.arguments()[i].text, node.arguments[i]);
    }
    return Expand(graph_, rule, bindings);
  }

  Graph& graph_;
  Fuser& fuser_;
  // A missing entry reads as Graph::kZero.
  absl::flat_hash_map<NodeId, NodeId> adjoints_;
  absl::flat_hash_map<NodeId, std::vector<Product>> row_adjoints_;
};

}  // namespace

absl::StatusOr<std::vector<NodeId>> Differentiate(Graph& graph, Fuser& fuser,
                                                  std::span<const NodeId> outputs,
                                                  std::span<const NodeId> seeds,
                                                  std::span<const NodeId> leaves) {
  Differentiator differentiator(graph, fuser);
  for (size_t i = 0; i < outputs.size(); ++i) {
    differentiator.Push(outputs[i], graph[seeds[i]].varies_by_row() ? Product{.a = seeds[i]}
                                                                    : Product{.scale = seeds[i]});
  }
  const std::vector<NodeId> order = graph.Needs(outputs);
  for (const NodeId id : std::views::reverse(order)) {
    if (!graph[id].arguments.empty()) RETURN_IF_ERROR(differentiator.PassBack(id));
  }
  std::vector<NodeId> derivatives;
  derivatives.reserve(leaves.size());
  for (const NodeId leaf : leaves) derivatives.push_back(differentiator.Result(leaf));
  return derivatives;
}

}  // namespace steelyard
