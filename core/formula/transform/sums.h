// Sums of products, the form in which row arithmetic runs.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/formula/graph/graph.h"

namespace steelyard {

// Of one node. It keeps the rewriting of a long sum linear in its length.
inline constexpr size_t kMostProducts = 64;

// (scale * a) * b. `scale` is the same in all rows; `a` and `b` vary by row, or are one.
struct Product {
  NodeId scale = Graph::kOne;
  NodeId a = Graph::kOne;
  NodeId b = Graph::kOne;
};

struct Sum {
  // The same in all rows.
  NodeId offset = Graph::kZero;
  std::vector<Product> products = {};
  // The terms must be added in this order, and may not join those of another sum.
  bool ordered = false;
};

// A kSum or kAdjointSum node.
NodeId MakeSum(Graph& graph, Op op, const Sum& sum);
// The terms of such a node.
Sum TermsOf(const Node& sum);

// A node that varies by row, with the value of any node.
inline NodeId ForEveryRow(Graph& graph, NodeId id) {
  return graph[id].varies_by_row() ? id : MakeSum(graph, Op::kSum, {.offset = id});
}

}  // namespace steelyard
