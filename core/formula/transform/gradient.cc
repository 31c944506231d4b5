#include "core/formula/transform/gradient.h"

#include <algorithm>
#include <ranges>

#include "core/formula/language/binder.h"
#include "core/formula/transform/sums.h"

namespace steelyard {
namespace {

// a * b as a link of the chain rule.
NodeId Link(Graph& graph, NodeId a, NodeId b, NodeId sum = Graph::kZero) {
  if (a == Graph::kOne || b == Graph::kOne) return graph.Add(sum, a == Graph::kOne ? b : a);
  return graph.Apply(Op::kChain, {a, b, sum});
}

// The derivative of a node by one of its arguments.
absl::StatusOr<NodeId> Partial(Graph& graph, NodeId id, size_t argument) {
  Node node = graph[id];
  const auto output = static_cast<uint32_t>(argument + 1);
  if (node.op == Op::kRoutine)
    return graph.Insert({.op = Op::kElement, .arguments = {id}, .index = output});
  if (node.op == Op::kCurve) {
    node.index = output;
    return graph.Insert(std::move(node));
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
  return Expand(graph, rule, bindings);
}

// u, if a b is sqrt(u)^2. At u = 0 the chain rule would lose its slope, as zero times infinity.
std::optional<NodeId> SquaredRoot(const Graph& graph, NodeId a, NodeId b) {
  return a == b && graph[a].op == Op::kSqrt ? std::optional(graph[a].arguments[0]) : std::nullopt;
}
std::optional<NodeId> SquaredRoot(const Graph& graph, const Node& node) {
  if (node.op != Op::kMultiply) return std::nullopt;
  return SquaredRoot(graph, node.arguments[0], node.arguments[1]);
}

class Differentiator {
 public:
  Differentiator(Graph& graph, std::span<const NodeId> forward)
      : graph_(graph), is_forward_(graph.size()) {
    for (const NodeId id : forward) is_forward_[id] = true;
  }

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
    } else if (node.op == Op::kIf && node.varies_by_row()) {
      PassThroughIf(node, adjoint);
    } else if (const std::optional<NodeId> radicand = SquaredRoot(graph_, node)) {
      Push(*radicand, adjoint);
    } else {
      for (size_t i = 0; i < node.arguments.size(); ++i) {
        if (!graph_[node.arguments[i]].varies_by_point()) continue;
        ASSIGN_OR_RETURN(const NodeId partial, Partial(graph_, id, i));
        Push(node.arguments[i], Times(adjoint, partial));
      }
    }
    return absl::OkStatus();
  }

  // As one node.
  NodeId Result(NodeId id) {
    if (!graph_[id].varies_by_row()) return AdjointOf(id).scale;
    return MakeSum(graph_, Op::kAdjointSum, {.products = row_adjoints_[id]});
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
    // A product that was made for this sum joins it in one step.
    const Node product = graph_[adjoint];
    const bool joins =
        partial == Graph::kOne && product.op == Op::kChain && product.arguments[2] == Graph::kZero;
    sum = joins ? Link(graph_, product.arguments[0], product.arguments[1], sum)
                : Link(graph_, adjoint, partial, sum);
  }

  NodeId Scale(NodeId a, NodeId b) { return Link(graph_, a, b); }

  NodeId RowProduct(NodeId a, NodeId b) {
    if (a == Graph::kOne || b == Graph::kOne) return a == Graph::kOne ? b : a;
    return MakeSum(graph_, Op::kAdjointSum, {.products = {{.a = a, .b = b}}});
  }

  void PassThroughSum(const Node& sum, const Product& adjoint) {
    Push(sum.arguments.front(), adjoint);
    for (auto [scale, a, b] : TermsOf(sum).products) {
      // The product below is then the one that a's own adjoint needs.
      if (!graph_[a].varies_by_point() && b != Graph::kOne) std::swap(a, b);
      Push(scale, {adjoint.scale, RowProduct(adjoint.a, b), a});
      const NodeId both = Scale(adjoint.scale, scale);
      if (const std::optional<NodeId> radicand = SquaredRoot(graph_, a, b)) {
        Push(*radicand, {both, adjoint.a});
      } else if (a == b) {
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

  // The adjoint is chosen rather than multiplied, so that a branch's NaN meets an exact zero.
  void PassThroughIf(const Node& choice, const Product& adjoint) {
    const NodeId test = choice.arguments[0];
    Push(choice.arguments[1],
         {adjoint.scale, graph_.Apply(Op::kIf, {test, adjoint.a, Graph::kZero})});
    Push(choice.arguments[2],
         {adjoint.scale, graph_.Apply(Op::kIf, {test, Graph::kZero, adjoint.a})});
  }

  // An adjoint takes the factors of a partial derivative one by one. Their own product may be out
  // of range where the result is not, as y / b is in the derivative of y = a / b.
  Product Times(const Product& adjoint, NodeId factor) {
    const Node node = graph_[factor];
    if (factor >= is_forward_.size() || !is_forward_[factor]) {
      if (node.op == Op::kNegate)
        return Times({graph_.Apply(Op::kNegate, {adjoint.scale}), adjoint.a, adjoint.b},
                     node.arguments[0]);
      if (node.op == Op::kMultiply)
        return Times(Times(adjoint, node.arguments[0]), node.arguments[1]);
      if (node.op == Op::kDivide && graph_.AsConstant(node.arguments[1]))
        return Times(Times(adjoint, node.arguments[0]),
                     graph_.Divide(Graph::kOne, node.arguments[1]));
    }
    if (!node.varies_by_row()) return {Scale(adjoint.scale, factor), adjoint.a, adjoint.b};
    return {adjoint.scale, RowProduct(adjoint.a, adjoint.b), factor};
  }

  Graph& graph_;
  // The nodes that the outputs need, which are at hand already.
  std::vector<bool> is_forward_;
  // A missing entry reads as Graph::kZero.
  absl::flat_hash_map<NodeId, NodeId> adjoints_;
  absl::flat_hash_map<NodeId, std::vector<Product>> row_adjoints_;
};

}  // namespace

absl::StatusOr<std::vector<NodeId>> Differentiate(Graph& graph, std::span<const NodeId> outputs,
                                                  std::span<const NodeId> seeds,
                                                  std::span<const NodeId> leaves) {
  const std::vector<NodeId> order = graph.Needs(outputs);
  Differentiator differentiator(graph, order);
  for (size_t i = 0; i < outputs.size(); ++i) {
    differentiator.Push(outputs[i], graph[seeds[i]].varies_by_row() ? Product{.a = seeds[i]}
                                                                    : Product{.scale = seeds[i]});
  }
  for (const NodeId id : std::views::reverse(order)) {
    if (!graph[id].arguments.empty()) RETURN_IF_ERROR(differentiator.PassBack(id));
  }
  std::vector<NodeId> derivatives;
  derivatives.reserve(leaves.size());
  for (const NodeId leaf : leaves) derivatives.push_back(differentiator.Result(leaf));
  return derivatives;
}

absl::StatusOr<std::vector<NodeId>> DifferentiateForward(Graph& graph,
                                                         std::span<const NodeId> outputs,
                                                         NodeId leaf) {
  std::vector<NodeId> tangents(graph.size(), Graph::kZero);
  tangents[leaf] = Graph::kOne;
  const auto moves = [&](NodeId id) { return tangents[id] != Graph::kZero; };
  for (const NodeId id : graph.Needs(outputs)) {
    Node node = graph[id];
    if (node.op == Op::kIf || node.op == Op::kLookup) {
      const std::span<NodeId> choices = std::span(node.arguments).subspan(1);
      if (std::ranges::none_of(choices, moves)) continue;
      for (NodeId& choice : choices) choice = tangents[choice];
      tangents[id] = graph.Insert(std::move(node));
    } else if (const std::optional<NodeId> radicand = SquaredRoot(graph, node)) {
      tangents[id] = tangents[*radicand];
    } else if (node.op != Op::kSearch) {
      for (size_t i = 0; i < node.arguments.size(); ++i) {
        if (!moves(node.arguments[i])) continue;
        ASSIGN_OR_RETURN(const NodeId partial, Partial(graph, id, i));
        tangents[id] = Link(graph, tangents[node.arguments[i]], partial, tangents[id]);
      }
    }
  }
  std::vector<NodeId> derivatives;
  for (const NodeId output : outputs) derivatives.push_back(tangents[output]);
  return derivatives;
}

}  // namespace steelyard
