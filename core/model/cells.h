// Checks the cells that formulas read, so that bad data are an error that names the row.
#pragma once

#include <span>
#include <string_view>

#include "core/formula/runtime/columns.h"
#include "core/model/key.h"

namespace steelyard {

// Fails at the first cell that `roots` read and that is not UTF-8. It would match no string. This
// is the only check for a cut, which may read cells of any other kind.
absl::Status CheckEncoding(const Graph& graph, std::span<const NodeId> roots, const Rows& rows,
                           std::string_view table_name, const Key& reader);

// Also fails at a cell that is empty or no number, at a sentinel that is used as a number, and at a
// row that breaks a requirement of the graph. A branch of an `if` reads only the rows that may take
// it.
absl::Status CheckCells(const Graph& graph, std::span<const NodeId> roots, const Rows& rows,
                        std::string_view table_name, const Key& reader);

}  // namespace steelyard
