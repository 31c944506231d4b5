#include "core/model/cells.h"

#include <algorithm>
#include <cmath>

#include "core/base/encoding.h"
#include "core/base/text.h"

namespace steelyard {

absl::Status CheckEncoding(const Graph& graph, std::span<const NodeId> roots, const Rows& rows,
                           std::string_view table_name, const Key& reader) {
  for (const NodeId leaf : ColumnsOf(graph, roots)) {
    const Column& column = rows.table->columns[graph[leaf].index];
    if (!column.garbled || !column.has_text()) continue;
    for (const uint32_t row : rows.indices) {
      const std::string& cell = column.labels[column.codes[row]];
      if (!HasStrayBytes(cell)) continue;
      return reader.Error("table ", Quoted(table_name), ", ", rows.table->Locate(row), ": column ",
                          Quoted(column.name), " holds ", Quoted(cell), ", ", kNotUtf8);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCells(const Graph& graph, std::span<const NodeId> roots, const Rows& rows,
                        std::string_view table_name, const Key& reader) {
  RETURN_IF_ERROR(CheckEncoding(graph, roots, rows, table_name, reader));
  for (const NodeId leaf : ColumnsOf(graph, roots)) {
    const Column& column = rows.table->columns[graph[leaf].index];
    const bool as_text = graph[leaf].op == Op::kCode;
    const auto bad = std::ranges::find_if(rows.indices, [&](uint32_t row) {
      return as_text ? column.labels[column.codes[row]].empty() : std::isnan(column.numbers[row]);
    });
    if (bad == rows.indices.end()) continue;
    const std::string cell = column.has_text() ? column.Cell(*bad) : "";
    return reader.Error(
        "table ", Quoted(table_name), ", ", rows.table->Locate(*bad), ": column ",
        Quoted(column.name),
        cell.empty() ? " is empty or NaN" : Cat(" holds ", Quoted(cell), ", which is not a number"),
        ". Mend the cell, or leave such rows out with the table's `where`",
        as_text ? "" : Cat(", as in isfinite(", column.name, ")"));
  }
  return absl::OkStatus();
}

}  // namespace steelyard
