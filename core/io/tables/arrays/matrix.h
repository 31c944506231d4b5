// Square matrices. Each is held as a table with one column: its N x N values, by rows.
#pragma once

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/tables/read_table.h"
#include "core/io/tables/text/text_table.h"

namespace steelyard {

// Reads N rows of N numbers, or N alone on a line and then N x N numbers on any number of lines.
absl::StatusOr<Table> ReadTextMatrix(const TextFile& file, const Execution& execution,
                                     const TableLimits& limits);

// From N columns of N rows, or one column of N x N.
absl::StatusOr<Table> ToMatrix(Table table);

}  // namespace steelyard
