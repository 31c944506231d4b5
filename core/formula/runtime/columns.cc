#include "core/formula/runtime/columns.h"

#include <algorithm>

#include "core/base/dates.h"
#include "core/base/numbers.h"
#include "core/formula/runtime/tile_program.h"
#include "core/formula/transform/sums.h"

namespace steelyard {
namespace {

void Gather(const Node& leaf, const Table& table, std::span<const uint32_t> rows, double* tile) {
  const Column& column = table.columns[leaf.index];
  for (size_t i = 0; i < rows.size(); ++i) {
    tile[i] = leaf.op == Op::kColumn ? column.numbers[rows[i]]
              : leaf.op == Op::kCode ? column.codes[rows[i]]
                                     : ModifiedJulianDate(column.Cell(rows[i])).value_or(kNaN);
  }
  std::fill(tile + rows.size(), tile + RoundUp(rows.size(), kLanes), tile[0]);
}

}  // namespace

std::vector<NodeId> ColumnsOf(const Graph& graph, std::span<const NodeId> roots) {
  std::vector<NodeId> nodes = graph.Needs(roots);
  std::erase_if(nodes, [&](NodeId id) {
    return graph[id].stage != Stage::kColumn || !graph[id].arguments.empty();
  });
  return nodes;
}

std::vector<NodeId> StagedColumnsOf(const Graph& graph, std::span<const NodeId> roots) {
  std::vector<NodeId> staged(roots.begin(), roots.end());
  for (const NodeId id : graph.Needs(roots)) {
    if (graph[id].stage != Stage::kMixed) continue;
    staged.insert(staged.end(), graph[id].arguments.begin(), graph[id].arguments.end());
  }
  std::erase_if(staged, [&](NodeId id) { return graph[id].stage != Stage::kColumn; });
  std::ranges::sort(staged);
  staged.erase(std::unique(staged.begin(), staged.end()), staged.end());
  return staged;
}

void EvaluateColumns(Graph graph, std::span<const NodeId> roots, const Rows& rows,
                     std::span<double* const> destinations, const Execution& execution) {
  TileProgram::Plan plan{
      .leaves = ColumnsOf(graph, roots),
      .amend = [](const Node&, Instruction& instruction) { instruction.exact = true; }};
  for (const NodeId root : roots) plan.results[0].push_back(ForEveryRow(graph, root));
  ScalarProgram constants;
  constants.Schedule(graph, plan.results[0]);
  ScalarProgram::Values values;
  constants.Start({}, values);
  const TileProgram program(graph, constants, plan);

  execution.For(DivideUp(rows.size(), kRowsOfATask), [&](size_t task) {
    TileRunner runner(program, values.data(), nullptr, plan.leaves.size());
    const size_t end = std::min(rows.size(), (task + 1) * kRowsOfATask);
    ForEachTile(task * kRowsOfATask, end, [&](size_t first, size_t count) {
      for (size_t leaf = 0; leaf < plan.leaves.size(); ++leaf) {
        Gather(graph[plan.leaves[leaf]], *rows.table, rows.indices.subspan(first, count),
               runner.spare(leaf));
        runner.SetLeaf(leaf, runner.spare(leaf));
      }
      runner.Run(TileProgram::kForward, count);
      for (size_t i = 0; i < roots.size(); ++i)
        std::copy_n(runner.result(TileProgram::kForward, i), count, destinations[i] + first);
      return true;
    });
  });
}

std::vector<double> EvaluateColumn(const Graph& graph, NodeId root, const Rows& rows,
                                   const Execution& execution) {
  std::vector<double> values(rows.size());
  EvaluateColumns(graph, {{root}}, rows, {{values.data()}}, execution);
  return values;
}

}  // namespace steelyard
