#include "core/formula/graph/fuser.h"

#include <algorithm>

#include "core/base/numbers.h"

namespace steelyard {
namespace {

// Of one node. It keeps the rewriting of a long sum linear in its length.
constexpr size_t kMostProducts = 64;

// log(sqrt(v)) and (x / sqrt(v))^2 without the root, which is slow. A normal density with intrinsic
// scatter has both.
std::optional<NodeId> WithoutRoot(Graph& graph, const Node& node) {
  const auto radicand = [&](NodeId id) {
    const bool is_root = graph[id].op == Op::kSqrt && graph[id].stage == Stage::kMixed;
    return is_root ? std::optional(graph[id].arguments[0]) : std::nullopt;
  };
  if (node.op == Op::kLog) {
    const std::optional<NodeId> v = radicand(node.arguments[0]);
    if (v) return graph.Multiply(graph.Constant(0.5), graph.Apply(Op::kLog, {*v}));
  }
  if (node.op != Op::kMultiply || node.arguments[0] != node.arguments[1]) return std::nullopt;
  const Node ratio = graph[node.arguments[0]];
  const std::optional<NodeId> v =
      ratio.op == Op::kDivide ? radicand(ratio.arguments[1]) : std::nullopt;
  if (!v) return std::nullopt;
  const NodeId unless_negative = graph.Apply(Op::kWithin, {*v, graph.Constant(kInfinity)});
  return graph.Multiply(graph.Divide(ratio.arguments[0], unless_negative), ratio.arguments[0]);
}

}  // namespace

NodeId MakeSum(Graph& graph, Op op, NodeId offset, std::span<const Product> products) {
  std::vector<Product> terms;
  for (const Product& product : products) {
    if (terms.size() == kMostProducts) terms = {{.a = MakeSum(graph, op, Graph::kZero, terms)}};
    terms.push_back(
        {product.scale, std::max(product.a, product.b), std::min(product.a, product.b)});
  }
  std::ranges::stable_partition(terms, [](const Product& term) { return term.b == Graph::kOne; });
  std::vector<NodeId> arguments = {offset};
  for (const Product& term : terms) arguments.insert(arguments.end(), {term.scale, term.a, term.b});
  return graph.Apply(op, std::move(arguments));
}

std::vector<Product> ProductsOf(const Node& sum) {
  std::vector<Product> products;
  for (size_t i = 1; i < sum.arguments.size(); i += 3) {
    products.push_back({sum.arguments[i], sum.arguments[i + 1], sum.arguments[i + 2]});
  }
  return products;
}

Fuser::Fuser(Graph& graph, std::span<const NodeId> roots) : graph_(graph), uses_(graph.size()) {
  const std::vector<NodeId> order = graph.Needs(roots);
  for (const NodeId id : roots) ++uses_[id];
  for (const NodeId id : order) {
    for (const NodeId argument : graph[id].arguments) ++uses_[argument];
  }
  // From the leaves up, so that the recursion stays shallow.
  for (const NodeId id : order) FormOf(id);
}

NodeId Fuser::Fuse(NodeId id) { return Compute(FormOf(id)); }

Product Fuser::Factor(NodeId id) {
  const Form form = FormOf(id);
  if (form.products.empty()) return {.scale = form.offset};
  if (form.products.size() > 1 || form.offset != Graph::kZero) return {.a = Compute(form)};
  const Product only = form.products.front();
  return {.scale = only.scale, .a = Compute({.products = {{.a = only.a, .b = only.b}}})};
}

Fuser::Form Fuser::FormOf(NodeId id) {
  if (!graph_[id].varies_by_row()) return {.offset = id};
  if (graph_[id].stage == Stage::kColumn) return {.products = {{.a = id}}};
  if (const auto known = forms_.find(id); known != forms_.end()) return known->second;
  Form form = Rewrite(Node(graph_[id]));
  forms_[id] = form;
  return form;
}

Fuser::Form Fuser::Rewrite(const Node& node) {
  if (const std::optional<NodeId> quicker = WithoutRoot(graph_, node)) return FormOf(*quicker);
  const std::vector<NodeId>& arguments = node.arguments;
  switch (node.op) {
    case Op::kNegate:
      return Summand(arguments[0], true);
    case Op::kAdd:
    case Op::kSubtract: {
      Form sum = Summand(arguments[0], false);
      const Form rest = Summand(arguments[1], node.op == Op::kSubtract);
      sum.offset = graph_.Add(sum.offset, rest.offset);
      sum.products.insert(sum.products.end(), rest.products.begin(), rest.products.end());
      return sum;
    }
    case Op::kMultiply:
    case Op::kDivide: {
      const bool divide = node.op == Op::kDivide;
      const bool scaled_left = !graph_[arguments[1]].varies_by_row();
      const bool scaled_right = !divide && !graph_[arguments[0]].varies_by_row();
      if (scaled_left || scaled_right) {
        Form form = Summand(arguments[scaled_left ? 0 : 1], false);
        if (form.products.size() == 1 && form.offset == Graph::kZero) {
          NodeId& scale = form.products.front().scale;
          scale = graph_.Apply(node.op, {scale, arguments[scaled_left ? 1 : 0]});
          return form;
        }
      }
      const Product left = Factor(arguments[0]);
      Product right = Factor(arguments[1]);
      const NodeId scale = graph_.Apply(node.op, {left.scale, right.scale});
      if (divide && graph_[right.a].stage == Stage::kMixed) {
        return {.products = {{scale, Settled(graph_.Divide(left.a, right.a))}}};
      }
      if (divide) right.a = graph_.Divide(Graph::kOne, right.a);
      return {.products = {{scale, std::max(left.a, right.a), std::min(left.a, right.a)}}};
    }
    default: {
      Node fused = node;
      for (NodeId& argument : fused.arguments) argument = Fuse(argument);
      return {.products = {{.a = Settled(graph_.Insert(std::move(fused)))}}};
    }
  }
}

Fuser::Form Fuser::Summand(NodeId id, bool negated) {
  Form form = FormOf(id);
  const bool shared = id < uses_.size() && uses_[id] > 1;
  if ((shared && !form.products.empty()) || form.products.size() > kMostProducts) {
    form = {.products = {Factor(id)}};
  }
  if (!negated) return form;
  form.offset = graph_.Subtract(Graph::kZero, form.offset);
  for (Product& product : form.products) product.scale = graph_.Apply(Op::kNegate, {product.scale});
  return form;
}

NodeId Fuser::Compute(const Form& form) {
  if (form.products.empty()) return form.offset;
  const auto is_column = [&](const Product& product) {
    return graph_[product.a].stage == Stage::kColumn && product.b == Graph::kOne &&
           graph_.AsConstant(product.scale);
  };
  std::vector<Product> products = form.products;
  if (std::ranges::count_if(products, is_column) > 1) {
    NodeId columns = Graph::kZero;
    for (const Product& product : products) {
      if (is_column(product))
        columns = graph_.Add(columns, graph_.Multiply(product.scale, product.a));
    }
    std::erase_if(products, is_column);
    products.insert(products.begin(), {.a = columns});
  }
  const Product& first = products.front();
  if (products.size() == 1 && form.offset == Graph::kZero && first.scale == Graph::kOne &&
      first.b == Graph::kOne) {
    return first.a;
  }
  return Settled(MakeSum(graph_, Op::kSum, form.offset, products));
}

// Marks a node as needing no more rewriting.
NodeId Fuser::Settled(NodeId id) {
  forms_[id] = {.products = {{.a = id}}};
  return id;
}

}  // namespace steelyard
