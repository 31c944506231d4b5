#include "core/terms/gaussian/separation.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"

namespace steelyard {
namespace {

using SeparatedSum = std::vector<SeparatedSummand>;

void AddSummand(Graph& graph, SeparatedSummand summand, SeparatedSum& sum) {
  const auto same = std::ranges::find(sum, summand.of_columns, &SeparatedSummand::of_columns);
  if (same == sum.end()) return sum.push_back(summand);
  same->factor = graph.Add(same->factor, summand.factor);
}

// `a` and `b` are the first and the last argument.
std::optional<SeparatedSum> CombineSums(Graph& graph, Op op, const SeparatedSum& a,
                                        const SeparatedSum& b) {
  SeparatedSum sum = op == Op::kAdd || op == Op::kSubtract ? a : SeparatedSum();
  for (const auto [factor, of_columns] : b) {
    if (op == Op::kAdd) {
      AddSummand(graph, {factor, of_columns}, sum);
    } else if (op == Op::kSubtract || op == Op::kNegate) {
      AddSummand(graph, {graph.Apply(Op::kNegate, {factor}), of_columns}, sum);
    } else if (op == Op::kMultiply || (op == Op::kDivide && b.size() == 1)) {
      for (const SeparatedSummand& left : a) {
        AddSummand(graph,
                   {graph.Apply(op, {left.factor, factor}),
                    graph.Apply(op, {left.of_columns, of_columns})},
                   sum);
      }
    } else {
      return std::nullopt;
    }
    if (sum.size() > kMostSeparatedSummands) return std::nullopt;
  }
  return sum;
}

}  // namespace

std::optional<SeparatedSum> Separate(Graph& graph, NodeId root, bool to_columns) {
  absl::flat_hash_map<NodeId, SeparatedSum> sums;
  for (const NodeId id : graph.Needs({{root}})) {
    const Node node = graph[id];
    if (!node.varies_by_row()) {
      sums[id] = {{id, Graph::kOne}};
      continue;
    }
    std::optional<SeparatedSum> sum;
    if (!node.arguments.empty() && (to_columns || node.varies_by_point())) {
      sum = CombineSums(graph, node.op, sums.at(node.arguments.front()),
                        sums.at(node.arguments.back()));
    }
    if (!sum && node.varies_by_point()) return std::nullopt;
    sums[id] = sum.value_or(SeparatedSum{{Graph::kOne, id}});
  }
  return sums[root];
}

}  // namespace steelyard
