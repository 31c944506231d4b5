#include "core/formula/transform/exponential.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/base/numbers.h"
#include "core/formula/transform/sums.h"

namespace steelyard {
namespace {

// Beyond these, one logarithm and one exponential are quicker.
constexpr size_t kMostFactors = 3;
constexpr int kMostExponentials = 8;
// Bounds on the factors together and on the exponential. Within them, a weight of which any part
// underflows is below kUnseenWeight.
constexpr double kLargestOfFactors = 1e30;
constexpr double kLargestExponential = 1e150;

Sum LogarithmOf(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op == Op::kSum && !TermsOf(node).ordered) return TermsOf(node);
  return node.varies_by_row() ? Sum{.products = {{.a = id}}} : Sum{.offset = id};
}

// if(test, log(x), -inf) as log(if(test, x, 0)), whose logarithm can be undone.
NodeId WithLogOutside(Graph& graph, NodeId id) {
  Node node = graph[id];
  if (node.op != Op::kIf || node.stage != Stage::kMixed) return id;
  for (NodeId& branch : std::span(node.arguments).subspan(1)) {
    if (graph.AsConstant(branch) == -kInfinity) {
      branch = Graph::kZero;
    } else if (graph[branch].op == Op::kLog && graph[branch].stage == Stage::kMixed) {
      branch = graph[branch].arguments.front();
    } else {
      return id;
    }
  }
  return graph.Apply(Op::kLog, {graph.Insert(std::move(node))});
}

// Removes a term that is `sign` times a mixed node of this operation, and returns that node.
std::optional<Node> TakeTerm(const Graph& graph, Sum& exponent, double sign, Op op) {
  const auto found = std::ranges::find_if(exponent.products, [&](const Product& term) {
    return graph.AsConstant(term.scale) == sign && term.b == Graph::kOne &&
           graph[term.a].op == op && graph[term.a].stage == Stage::kMixed;
  });
  if (found == exponent.products.end()) return std::nullopt;
  const NodeId taken = found->a;
  exponent.products.erase(found);
  return graph[taken];
}

// Whether this is 1 / (1 + exp(x)), which lies from 0 to 1 and so needs no check.
bool IsLogistic(const Graph& graph, NodeId id) {
  const auto is_one_and = [&](NodeId node, Op op) {
    return graph[node].op == op && graph[node].arguments.front() == Graph::kOne;
  };
  if (!is_one_and(id, Op::kDivide)) return false;
  const NodeId sum = graph[id].arguments.back();
  return is_one_and(sum, Op::kAdd) && graph[graph[sum].arguments.back()].op == Op::kExp;
}

// Appends exponentials that add up to that of `exponent`. Each split uses one of `splits_left`.
void AppendExponentials(Graph& graph, Sum exponent, int& splits_left, std::vector<Product>& terms) {
  const std::optional<Node> mixture =
      splits_left > 0 ? TakeTerm(graph, exponent, 1, Op::kLogAddExp) : std::nullopt;
  if (!mixture) {
    const NodeId to_base_two = graph.Constant(std::numbers::log2e);
    for (Product& term : exponent.products) term.scale = graph.Multiply(term.scale, to_base_two);
    exponent.offset = graph.Multiply(exponent.offset, to_base_two);
    terms.push_back({.a = graph.Apply(Op::kWeight, {MakeSum(graph, Op::kSum, exponent)})});
    return;
  }
  --splits_left;
  if (exponent.products.size() > 1)
    exponent.products = {{.a = MakeSum(graph, Op::kSum, {.products = exponent.products})}};
  for (const NodeId component : mixture->arguments) {
    Sum part = LogarithmOf(graph, component);
    part.offset = graph.Add(part.offset, exponent.offset);
    part.products.insert(part.products.end(), exponent.products.begin(), exponent.products.end());
    AppendExponentials(graph, std::move(part), splits_left, terms);
  }
}

}  // namespace

NodeId Exponential(Graph& graph, NodeId logarithm) {
  Sum exponent = LogarithmOf(graph, logarithm);
  for (Product& term : exponent.products) term.a = WithLogOutside(graph, term.a);
  const auto within = [&](NodeId x, double most) {
    return graph.Apply(Op::kWithin, {x, graph.Constant(most)});
  };
  std::vector<NodeId> factors;
  for (const double sign : {1, -1}) {
    while (factors.size() < kMostFactors) {
      const std::optional<Node> log = TakeTerm(graph, exponent, sign, Op::kLog);
      if (!log) break;
      const NodeId x = log->arguments.front();
      factors.push_back(sign > 0 ? x : graph.Divide(Graph::kOne, within(x, kLargestExponential)));
    }
  }

  std::vector<Product> terms;
  int splits_left = kMostExponentials - 1;
  AppendExponentials(graph, std::move(exponent), splits_left, terms);
  NodeId weight = terms.size() == 1 ? terms[0].a : MakeSum(graph, Op::kSum, {.products = terms});
  if (factors.size() > 1) weight = within(weight, kLargestExponential);
  for (const NodeId factor : factors) {
    const NodeId checked = IsLogistic(graph, factor)
                               ? factor
                               : within(factor, std::pow(kLargestOfFactors, 1.0 / factors.size()));
    weight = MakeSum(graph, Op::kSum, {.products = {{.a = weight, .b = checked}}});
  }
  return weight;
}

}  // namespace steelyard
