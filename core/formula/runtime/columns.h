// Evaluates formulas of columns alone. They round as NumPy's do, so a row that lies on the
// edge of a bin or a cut falls where its user expects.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/parallel.h"
#include "core/base/table.h"
#include "core/formula/graph/graph.h"

namespace steelyard {

// Rows of a table, in any order and perhaps repeated. Neither is owned.
struct Rows {
  const Table* table = nullptr;
  std::span<const uint32_t> indices = {};

  size_t size() const { return indices.size(); }
};

// The kColumn, kCode and kDate nodes that `roots` need.
std::vector<NodeId> ColumnsOf(const Graph& graph, std::span<const NodeId> roots);

// The highest nodes under `roots` that depend on columns alone, in order.
std::vector<NodeId> StagedColumnsOf(const Graph& graph, std::span<const NodeId> roots);

// Writes rows.size() values of each root to its destination. No root may depend on a parameter.
void EvaluateColumns(Graph graph, std::span<const NodeId> roots, const Rows& rows,
                     std::span<double* const> destinations, const Execution& execution);

std::vector<double> EvaluateColumn(const Graph& graph, NodeId root, const Rows& rows,
                                   const Execution& execution = {});

}  // namespace steelyard
