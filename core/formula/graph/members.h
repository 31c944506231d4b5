// Nodes that pick a value by its position: from the point, or from a table of numbers. Neither
// grows with the number of values to pick from. A position is a whole number, or NaN for none.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/base/numbers.h"
#include "core/formula/graph/graph.h"

namespace steelyard {

// One of the `count` elements of the point from `first` on, or NaN. `position` may not depend on a
// parameter.
NodeId MemberAt(Graph& graph, NodeId position, size_t first, size_t count);

// One of `values`, or `otherwise`.
NodeId EntryAt(Graph& graph, NodeId position, std::vector<double> values, double otherwise = kNaN);

// `root`, with the values of `point` in place of the parameters.
NodeId FixParameters(Graph& graph, NodeId root, std::span<const double> point);

}  // namespace steelyard
