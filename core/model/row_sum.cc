#include "core/model/row_sum.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

#include "core/formula/transform/exponential.h"
#include "core/model/blocks.h"

namespace steelyard {

namespace {

static_assert(kTileRows <= kMostLogsSummed);

enum class Summand : uint8_t { kOutput, kLogOfOutput };

double SumTiles(Summand summand, const RowFunction& function, std::span<const double> point,
                double weight, std::span<double> gradient, const Execution& execution) {
  const bool with_gradient = !gradient.empty();
  const RowFunction::Point at(function, point, with_gradient);
  const size_t rows = function.rows();
  const size_t totals = function.totals();
  // Copying them is several times as quick as filling.
  static const std::vector<double> ones(kTileRows, 1);
  // The gradient's totals, and then the value.
  const auto sum_block = [&](size_t block, std::span<double> sums) {
    RowFunction::Tiles tiles(at);
    if (with_gradient) std::copy_n(ones.begin(), std::min(rows, kTileRows), tiles.seed(0));
    return ForEachTileOfBlock(block, rows, totals, [&](size_t first, size_t count) {
      tiles.Forward(first, count);
      const std::span<const double> output(tiles.output(0), count);
      sums.back() += summand == Summand::kOutput
                         ? SumOf(output)
                         : SumOfLogs(output, kLeastPlainSum, kMostPlainSum,
                                     with_gradient ? tiles.seed(0) : nullptr);
      if (!std::isfinite(sums.back())) return false;
      if (with_gradient) tiles.Backward(sums.data());
      return true;
    });
  };
  const BlockSums blocks(DivideUp(rows, RowsOfABlock(rows, totals)),
                         (with_gradient ? totals : 0) + 1, execution, sum_block);
  const std::span<const double> sums = blocks.Fold();
  if (summand == Summand::kLogOfOutput && !AllFinite(sums)) return kNaN;
  if (with_gradient && std::isfinite(sums.back())) at.AddGradient(sums, weight, gradient);
  return sums.back();
}

}  // namespace

double SumRows(const RowFunction& function, std::span<const double> point, double weight,
               std::span<double> gradient, const Execution& execution) {
  return SumTiles(Summand::kOutput, function, point, weight, gradient, execution);
}

double SumLogsOfRows(const RowFunction& function, std::span<const double> point, double weight,
                     std::span<double> gradient, const Execution& execution) {
  return SumTiles(Summand::kLogOfOutput, function, point, weight, gradient, execution);
}

std::vector<uint32_t> OrderByMembers(const Graph& graph, NodeId root, const Rows& rows,
                                     const Execution& execution) {
  struct Index {
    NodeId positions = 0;
    int gathers = 0;
    double members = 0;
  };
  std::map<NodeId, Index> by_node;
  for (const NodeId id : graph.Needs({{root}})) {
    if (graph[id].op != Op::kMember) continue;
    Index& index = by_node[graph[id].arguments[0]];
    index = {graph[id].arguments[0], index.gathers + 1, graph[id].value};
  }
  if (by_node.empty()) return {};
  // The first key is the index of the most gathers. Of equals, one with a member for each row
  // needs no copy at all, and otherwise the fewest members make the longest runs.
  std::vector<Index> indices;
  indices.reserve(by_node.size());
  for (const auto& [node, index] : by_node) indices.push_back(index);
  std::ranges::stable_sort(indices, {}, [&](const Index& index) {
    return std::tuple(-index.gathers, index.members < rows.size(), index.members);
  });
  std::vector<uint32_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  for (size_t k = std::min<size_t>(indices.size(), 2); k-- > 0;) {
    std::vector<double> keys = EvaluateColumn(graph, indices[k].positions, rows, execution);
    for (double& key : keys) key = std::isnan(key) ? -1 : key;
    std::ranges::stable_sort(order, {}, [&](uint32_t row) { return keys[row]; });
  }
  return std::ranges::is_sorted(order) ? std::vector<uint32_t>() : order;
}

}  // namespace steelyard
