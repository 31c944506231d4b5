#include "core/formula/transform/sums.h"

#include <algorithm>
#include <utility>

namespace steelyard {

NodeId MakeSum(Graph& graph, Op op, const Sum& sum) {
  Sum rest{.offset = sum.offset, .ordered = sum.ordered};
  for (Product product : sum.products) {
    if (rest.products.size() == kMostProducts)
      rest = {.products = {{.a = MakeSum(graph, op, rest)}}, .ordered = sum.ordered};
    // Equal products then become one node.
    const bool commutes = product.scale == Graph::kOne || op == Op::kAdjointSum;
    if (product.a == Graph::kOne || (commutes && product.a < product.b))
      std::swap(product.a, product.b);
    rest.products.push_back(product);
  }
  // A first term of one factor needs no multiplication, and the others then fuse with the sum.
  if (!sum.ordered)
    std::ranges::stable_partition(rest.products,
                                  [](const Product& p) { return p.b == Graph::kOne; });
  Node node{.op = op, .arguments = {rest.offset}, .index = sum.ordered};
  for (const auto& [scale, a, b] : rest.products)
    node.arguments.insert(node.arguments.end(), {scale, a, b});
  return graph.Insert(std::move(node));
}

Sum TermsOf(const Node& sum) {
  Sum terms{.offset = sum.arguments.front(), .ordered = sum.index != 0};
  for (size_t i = 1; i < sum.arguments.size(); i += 3)
    terms.products.push_back({sum.arguments[i], sum.arguments[i + 1], sum.arguments[i + 2]});
  return terms;
}

}  // namespace steelyard
