// Writes a formula as a sum of products, each of a formula of parameters and a formula of columns.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/formula/graph/graph.h"

namespace steelyard {

inline constexpr size_t kMostSeparatedSummands = 64;

struct SeparatedSummand {
  // It does not vary by row.
  NodeId factor;
  // It does not vary by point. No two summands have the same.
  NodeId of_columns;
};

// Multiplies out sums, differences, products and quotients: those that read both columns and
// parameters or, with `to_columns`, all that read columns. Empty if anything else reads both, or
// there would be too many summands.
std::optional<std::vector<SeparatedSummand>> Separate(Graph& graph, NodeId root, bool to_columns);

}  // namespace steelyard
