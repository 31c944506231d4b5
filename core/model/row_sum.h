// The sum of a formula over rows: those of a table, or the members of a parameter.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/formula/runtime/row_function.h"

namespace steelyard {

// Of the function's one output. If the sum is finite, adds `weight` times its gradient to
// `gradient`, unless that is empty.
double SumRows(const RowFunction& function, std::span<const double> point, double weight,
               std::span<double> gradient, const Execution& execution);

// The same for the logarithm of the output, which is a density. NaN if some density is not well
// scaled, or a slope is not finite.
double SumLogsOfRows(const RowFunction& function, std::span<const double> point, double weight,
                     std::span<double> gradient, const Execution& execution);

// The places of `rows`, in an order that puts those of one member together, since gathering and
// scattering are then several times as quick. Empty if their own order will do.
std::vector<uint32_t> OrderByMembers(const Graph& graph, NodeId root, const Rows& rows,
                                     const Execution& execution);

}  // namespace steelyard
