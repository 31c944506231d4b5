#include "core/formula/transform/fuser.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/formula/transform/sums.h"

namespace steelyard {
namespace {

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
  // The gradient and the exponential need this reciprocal too.
  const NodeId precision = graph.Divide(Graph::kOne, unless_negative);
  return graph.Multiply(graph.Multiply(ratio.arguments[0], precision), ratio.arguments[0]);
}

Sum Only(const Product& product) { return {.products = {product}}; }

bool IsOneTerm(const Sum& sum) {
  return sum.products.size() + (sum.offset == Graph::kZero ? 0 : 1) <= 1;
}

class Fuser {
 public:
  Fuser(Graph& graph, std::span<const NodeId> roots, const Premises& premises)
      : graph_(graph), premises_(premises), fidelity_(graph, roots, premises), uses_(graph.size()) {
    const std::vector<NodeId> order = graph.Needs(roots);
    for (const NodeId id : roots) ++uses_[id];
    for (const NodeId id : order) {
      for (const NodeId argument : graph[id].arguments) ++uses_[argument];
    }
    // From the leaves up, so that the recursion stays shallow.
    for (const NodeId id : order) SumOf(id);
  }

  NodeId Fused(NodeId id) { return Compute(SumOf(id)); }

 private:
  Sum SumOf(NodeId id) {
    if (!graph_[id].varies_by_row()) return {.offset = id};
    if (graph_[id].stage == Stage::kColumn) return Only({.a = id});
    if (const auto known = sums_.find(id); known != sums_.end()) return known->second;
    Sum sum = Rewrite(id);
    sums_[id] = sum;
    return sum;
  }

  Sum Rewrite(NodeId id) {
    const Node node = graph_[id];
    if (fidelity_.IsLiteral(id)) return AsWritten(id);
    if (const std::optional<NodeId> quicker = WithoutRoot(graph_, node)) return SumOf(*quicker);
    switch (node.op) {
      case Op::kNegate:
        return Negated(Part(node.arguments[0]));
      case Op::kAdd:
      case Op::kSubtract: {
        if (MayCancelExactly(id)) return AsWritten(id);
        Sum left = Part(node.arguments[0]);
        Sum right = Part(node.arguments[1]);
        if (node.op == Op::kSubtract) right = Negated(std::move(right));
        return fidelity_.IsOrdered(id) ? AddInOrder(std::move(left), std::move(right))
                                       : AddFreely(std::move(left), std::move(right));
      }
      case Op::kMultiply:
        return Only(Multiply(node.arguments[0], node.arguments[1], fidelity_.IsOrdered(id)));
      case Op::kDivide:
        if (const std::optional<Product> product = Divide(node, fidelity_.IsOrdered(id)))
          return Only(*product);
        [[fallthrough]];
      default:
        return AsWritten(id);
    }
  }

  Sum AsWritten(NodeId id) {
    Node node = graph_[id];

    if (node.op == Op::kLogistic) {
      // Written out, it leaves its exponential for the gradient.
      const Product odds = Odds(id, Negated(Part(node.arguments[0])));
      return Only({.a = graph_.Divide(Graph::kOne, Compute({Graph::kOne, {odds}}))});
    }
    for (NodeId& argument : node.arguments) argument = Fused(argument);
    if (node.op == Op::kPower || node.op == Op::kLog10) node.index = fidelity_.IsPrecise(id);
    if (node.op == Op::kLookup && graph_[node.arguments[0]].stage == Stage::kColumn) {
      // Positions are whole numbers.
      const ColumnFacts positions = premises_.facts_of(node.arguments[0]);
      node.index = positions.not_negative && positions.largest + 1 < node.arguments.size();
    }
    return Only({.a = graph_.Insert(std::move(node))});
  }

  // The exponential within the logistic `id`. exp(column + scalar) is exp(scalar) exp(column),
  // which takes none for each row. Other exponentials are not split, since 1 - exp(x - a) must be 0
  // at a.
  Product Odds(NodeId id, const Sum& exponent) {
    if (premises_.assumptions != nullptr && !fidelity_.IsLiteral(id) &&
        exponent.products.size() == 1 && IsColumn(exponent.products[0])) {
      const NodeId column = graph_.Multiply(exponent.products[0].scale, exponent.products[0].a);
      if (premises_.facts_of(column).largest < std::log(Assumption::kLargestModerate)) {
        const NodeId scale = graph_.Apply(Op::kExp, {exponent.offset});
        premises_.assumptions->push_back({scale, Assumption::kModerate});
        return {scale, graph_.Apply(Op::kExp, {column})};
      }
    }
    return {.a = graph_.Apply(Op::kExp, {Compute(exponent)})};
  }

  bool IsColumn(const Product& product) const {
    return graph_[product.a].stage == Stage::kColumn && product.b == Graph::kOne &&
           graph_.AsConstant(product.scale);
  }

  // Whether this is a difference of like terms, such as a x - a y. It is exactly 0 where x is y,
  // but only if both terms are rounded and nothing is added to either first.
  bool MayCancelExactly(NodeId id) const {
    const Node& left = graph_[graph_[id].arguments[0]];
    const Node& right = graph_[graph_[id].arguments[1]];
    if (graph_[id].op != Op::kSubtract || left.op != right.op) return false;
    if (left.op == Op::kMultiply) return fidelity_.IsOrdered(id);
    return left.stage == right.stage && left.op != Op::kAdd && left.op != Op::kSubtract &&
           left.op != Op::kLog && left.op != Op::kInput;
  }

  // The node's terms, or the node as one term if its work would otherwise be done twice.
  Sum Part(NodeId id) {
    Sum sum = SumOf(id);
    if (sum.products.empty()) return sum;
    const bool shared = id < uses_.size() && uses_[id] > 1;
    const bool is_work = !IsOneTerm(sum) || sum.products.front().b != Graph::kOne;
    if ((shared && is_work) || sum.products.size() > kMostProducts) return Closed(sum);
    return sum;
  }

  Sum Closed(const Sum& sum) { return Only({.a = Compute(sum)}); }

  Sum Negated(Sum sum) {
    sum.offset = graph_.Subtract(Graph::kZero, sum.offset);
    for (Product& product : sum.products)
      product.scale = graph_.Apply(Op::kNegate, {product.scale});
    return sum;
  }

  Sum AddFreely(Sum left, Sum right) {
    for (Sum* sum : {&left, &right}) {
      if (sum->ordered) *sum = Closed(*sum);
    }
    left.offset = graph_.Add(left.offset, right.offset);
    left.products.insert(left.products.end(), right.products.begin(), right.products.end());
    return left;
  }

  // A sum starts from its offset and takes one product at a time. Addition commutes exactly.
  Sum AddInOrder(Sum first, Sum last) {
    if (last.products.empty() || (IsOneTerm(first) && !first.products.empty() && !IsOneTerm(last)))
      std::swap(first, last);
    if (!IsOneTerm(last)) last = Closed(last);
    first.products.insert(first.products.end(), last.products.begin(), last.products.end());
    first.offset = graph_.Add(first.offset, last.offset);
    first.ordered = true;
    return first;
  }

  // A node that varies by row, as one product.
  Product Factor(NodeId id) {
    const Sum sum = Part(id);
    return (IsOneTerm(sum) ? sum : Closed(sum)).products.front();
  }

  // The same as scale * a.
  Product Linear(NodeId id) {
    const Product product = Factor(id);
    return product.b == Graph::kOne ? product : Product{.a = Compute(Only(product))};
  }

  bool IsSign(NodeId id) const { return std::abs(graph_.AsConstant(id).value_or(0)) == 1; }

  bool IsPowerOfTwo(NodeId id) const {
    int exponent = 0;
    return std::abs(std::frexp(graph_.AsConstant(id).value_or(0), &exponent)) == 0.5;
  }

  // Two scales as one, unless that might change more than the last digit, or any if `ordered`.
  std::optional<NodeId> Combine(Op op, NodeId first, NodeId second, bool ordered) {
    const NodeId both = graph_.Apply(op, {first, second});
    if (IsSign(second) || (op == Op::kMultiply && IsSign(first))) return both;
    if (ordered && !(IsSign(first) && IsPowerOfTwo(second))) return std::nullopt;
    if (const std::optional<double> value = graph_.AsConstant(both))
      return Assumption::Holds(Assumption::kModerate, *value) ? std::optional(both) : std::nullopt;
    if (premises_.assumptions == nullptr) return std::nullopt;
    premises_.assumptions->push_back({both, Assumption::kModerate});
    return both;
  }

  // Multiplies or divides by a scalar. A square may take it into its scale too: in (s a) a, the
  // size of s a lies between those of s and the result, so it cannot overflow alone.
  std::optional<Product> Rescaled(Op op, NodeId rows, NodeId scalar, bool ordered) {
    Product product = Factor(rows);
    if (product.b != Graph::kOne && (ordered || product.b != product.a)) product = Linear(rows);
    const std::optional<NodeId> scale = Combine(op, product.scale, scalar, ordered);
    if (!scale) return std::nullopt;
    return Product{*scale, product.a, product.b};
  }

  Product Multiply(NodeId left, NodeId right, bool ordered) {
    if (!graph_[left].varies_by_row()) std::swap(left, right);
    if (!graph_[right].varies_by_row()) {
      const std::optional<Product> product = Rescaled(Op::kMultiply, left, right, ordered);
      return product ? *product : Product{right, Fused(left)};
    }
    Product first = Linear(left);
    if (left == right) {
      const std::optional<NodeId> scale = Combine(Op::kMultiply, first.scale, first.scale, ordered);
      const NodeId base = scale ? first.a : Fused(left);
      return {scale.value_or(Graph::kOne), base, base};
    }
    if (first.scale == Graph::kOne) {
      std::swap(left, right);
      first = Linear(left);
    }
    return {first.scale, first.a, Fused(right)};
  }

  // Division is slow, so a reciprocal that is taken once stands in where it may.
  std::optional<Product> Divide(const Node& node, bool ordered) {
    const NodeId dividend = node.arguments[0];
    const NodeId divisor = node.arguments[1];
    if (!graph_[divisor].varies_by_row()) return Rescaled(Op::kDivide, dividend, divisor, ordered);
    if (ordered || graph_[divisor].stage != Stage::kColumn ||
        !premises_.facts_of(divisor).invertible)
      return std::nullopt;
    return Multiply(dividend, graph_.Divide(Graph::kOne, divisor), false);
  }

  NodeId Compute(Sum sum) {
    if (sum.products.empty()) return sum.offset;
    const auto is_column = [&](const Product& product) { return IsColumn(product); };
    if (!sum.ordered && std::ranges::count_if(sum.products, is_column) > 1) {
      NodeId columns = Graph::kZero;
      for (const Product& product : sum.products) {
        if (is_column(product))
          columns = graph_.Add(columns, graph_.Multiply(product.scale, product.a));
      }
      std::erase_if(sum.products, is_column);
      sum.products.insert(sum.products.begin(), {.a = columns});
    }
    const Product& first = sum.products.front();
    if (IsOneTerm(sum) && first.scale == Graph::kOne && first.b == Graph::kOne) return first.a;
    return MakeSum(graph_, Op::kSum, sum);
  }

  Graph& graph_;
  const Premises& premises_;
  const Fidelity fidelity_;
  std::vector<int> uses_;
  absl::flat_hash_map<NodeId, Sum> sums_;
};

}  // namespace

std::vector<NodeId> Fuse(Graph& graph, std::span<const NodeId> roots, const Premises& premises) {
  Fuser fuser(graph, roots, premises);
  std::vector<NodeId> fused;
  for (const NodeId root : roots) fused.push_back(ForEveryRow(graph, fuser.Fused(root)));
  return fused;
}

}  // namespace steelyard
