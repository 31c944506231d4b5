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
// From here up, a slope that rounding loses is under 1e-10 in any sum that is well scaled.
constexpr double kLeastShare = 1e-50;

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

// Removes a term that is `scale` times a mixed node of this operation, and returns that node.
std::optional<Node> TakeTerm(const Graph& graph, Sum& exponent, double scale, Op op) {
  const auto found = std::ranges::find_if(exponent.products, [&](const Product& term) {
    return graph.AsConstant(term.scale) == scale && term.b == Graph::kOne &&
           graph[term.a].op == op && graph[term.a].stage == Stage::kMixed;
  });
  if (found == exponent.products.end()) return std::nullopt;
  const NodeId taken = found->a;
  exponent.products.erase(found);
  return graph[taken];
}

// Whether this is 1 / (1 + exponentials), which lies from 0 to 1 and so needs no check.
bool IsLogistic(const Graph& graph, NodeId id) {
  const Node& ratio = graph[id];
  if (ratio.op != Op::kDivide || ratio.arguments[0] != Graph::kOne ||
      graph[ratio.arguments[1]].op != Op::kSum)
    return false;
  const auto is_positive = [&](NodeId x) { return x == Graph::kOne || graph[x].op == Op::kExp; };
  const std::vector<NodeId>& parts = graph[ratio.arguments[1]].arguments;
  return parts.front() == Graph::kOne && std::ranges::all_of(parts, is_positive);
}

NodeId Within(Graph& graph, NodeId x, double most) {
  return graph.Apply(Op::kWithin, {x, graph.Constant(most)});
}

// The logarithm of a mixture's share, or NaN if the share is fitted and tiny. Its part would then
// round to 0, and take the slope by that share with it.
NodeId UnlessFaint(Graph& graph, NodeId log_share) {
  if (!graph[log_share].varies_by_point()) return log_share;
  const NodeId faint = graph.Apply(Op::kLess, {log_share, graph.Constant(std::log(kLeastShare))});
  return graph.Apply(Op::kIf, {faint, graph.Constant(kNaN), log_share});
}

// Removes a few logarithms from `exponent`, and returns the factors that they stand for.
std::vector<NodeId> TakeFactors(Graph& graph, Sum& exponent) {
  std::vector<NodeId> factors;
  for (const double power : {1.0, -1.0, -0.5}) {
    while (factors.size() < kMostFactors) {
      const std::optional<Node> log = TakeTerm(graph, exponent, power, Op::kLog);
      if (!log) break;
      const NodeId x = log->arguments.front();
      const auto reciprocal = [&](double most) {
        return graph.Divide(Graph::kOne, Within(graph, x, most));
      };
      factors.push_back(power == 1    ? x
                        : power == -1 ? reciprocal(kLargestExponential)
                                      : graph.Apply(Op::kSqrt, {reciprocal(kInfinity)}));
    }
  }
  return factors;
}

// exp(exponent), where each split of a mixture uses one of `splits_left`. Its factors together may
// come to `room`.
NodeId ExponentialOfSum(Graph& graph, Sum exponent, double room, int& splits_left) {
  for (Product& term : exponent.products) term.a = WithLogOutside(graph, term.a);
  const std::vector<NodeId> factors = TakeFactors(graph, exponent);
  const std::optional<Node> mixture =
      splits_left > 0 ? TakeTerm(graph, exponent, 1, Op::kLogAddExp) : std::nullopt;
  const auto bounded =
      std::ranges::count_if(factors, [&](NodeId x) { return !IsLogistic(graph, x); });
  // These factors multiply those of the mixture's parts, so each set gets half of the digits.
  if (mixture && bounded > 0) room = std::sqrt(room);

  NodeId weight = 0;
  if (mixture) {
    --splits_left;
    if (exponent.products.size() > 1)
      exponent.products = {{.a = MakeSum(graph, Op::kSum, {.products = exponent.products})}};
    Sum total;
    for (const NodeId component : mixture->arguments) {
      Sum part = LogarithmOf(graph, component);
      part.offset = graph.Add(UnlessFaint(graph, part.offset), exponent.offset);
      part.products.insert(part.products.end(), exponent.products.begin(), exponent.products.end());
      total.products.push_back({.a = ExponentialOfSum(graph, std::move(part), room, splits_left)});
    }
    weight = MakeSum(graph, Op::kSum, total);
  } else {
    const NodeId to_base_two = graph.Constant(std::numbers::log2e);
    for (Product& term : exponent.products) term.scale = graph.Multiply(term.scale, to_base_two);
    exponent.offset = graph.Multiply(exponent.offset, to_base_two);
    weight = graph.Apply(Op::kWeight, {MakeSum(graph, Op::kSum, exponent)});
  }

  if (factors.size() > 1) weight = Within(graph, weight, kLargestExponential);
  for (NodeId factor : factors) {
    if (!IsLogistic(graph, factor)) factor = Within(graph, factor, std::pow(room, 1.0 / bounded));
    weight = MakeSum(graph, Op::kSum, {.products = {{.a = weight, .b = factor}}});
  }
  return weight;
}

}  // namespace

NodeId Exponential(Graph& graph, NodeId logarithm) {
  int splits_left = kMostExponentials - 1;
  return ExponentialOfSum(graph, LogarithmOf(graph, logarithm), kLargestOfFactors, splits_left);
}

bool IsMixture(const Graph& graph, NodeId logarithm) {
  Sum exponent = LogarithmOf(graph, logarithm);
  return TakeTerm(graph, exponent, 1, Op::kLogAddExp).has_value();
}

}  // namespace steelyard
