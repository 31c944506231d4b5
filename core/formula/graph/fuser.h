// Rewrites the arithmetic of a graph's mixed stage as sums of products, with everything that
// is the same in all rows factored out and every run of columns added up beforehand. So
//
//     -0.5 * ((mb - offset - beta * c - M) / sigma)^2 - log(sigma)
//
// becomes two sums: r = -M + (mb - offset) - beta c, then s0 + s1 r r.
// Products are never distributed over sums, which would cost digits.
#pragma once

#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/formula/graph/graph.h"

namespace steelyard {

// scale * a * b. `scale` is the same in all rows; `a` and `b` vary by row, or are one.
struct Product {
  NodeId scale = Graph::kOne;
  NodeId a = Graph::kOne;
  NodeId b = Graph::kOne;
};

// A kSum or kAdjointSum node, with the products of one factor first.
NodeId MakeSum(Graph& graph, Op op, NodeId offset, std::span<const Product> products);
// The products of such a node.
std::vector<Product> ProductsOf(const Node& sum);

class Fuser {
 public:
  // What `roots` use more than once is computed once.
  Fuser(Graph& graph, std::span<const NodeId> roots);

  // A node with the same value, up to rounding.
  NodeId Fuse(NodeId id);
  // The same as scale * a.
  Product Factor(NodeId id);

 private:
  struct Form {
    NodeId offset = Graph::kZero;
    std::vector<Product> products = {};
  };

  Form FormOf(NodeId id);
  Form Rewrite(const Node& node);
  Form Summand(NodeId id, bool negated);
  NodeId Compute(const Form& form);
  NodeId Settled(NodeId id);

  Graph& graph_;
  std::vector<int> uses_;
  absl::flat_hash_map<NodeId, Form> forms_;
};

}  // namespace steelyard
