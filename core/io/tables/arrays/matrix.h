// Square matrices. Each is held as a table with one column: its N x N values, by rows.
#pragma once

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/tables/reading.h"
#include "core/io/tables/text/text_table.h"

namespace steelyard {

// Both give the matrix itself, whether the format says that it is packed or is an inverse.

// Reads N rows of N numbers, or N alone on a line and then N x N numbers on any number of lines.
// A triangle may lie on any number of lines, with or without N before it.
absl::StatusOr<Table> ReadTextMatrix(const TextFile& file, const Reading& reading);

// From N columns of N rows, or one column of N x N or of a triangle.
absl::StatusOr<Table> ToMatrix(Table table, const Reading& reading);

}  // namespace steelyard
