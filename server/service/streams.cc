#include "server/service/streams.h"

#include <algorithm>

#include "server/system/limits.h"

namespace steelyard::server {
namespace {

// Returns the first row that it left out.
size_t FillChunk(const Column& column, size_t row, v1::ColumnChunk& chunk) {
  const size_t rows = column.numbers.size();
  if (!column.has_text()) {
    const size_t end = std::min(rows, row + kChunkValues);
    chunk.mutable_numbers()->Add(column.numbers.data() + row, column.numbers.data() + end);
    return end;
  }
  for (size_t bytes = 0; row < rows && bytes < kChunkValues * sizeof(double); ++row) {
    const std::string& text = column.labels[column.codes[row]];
    chunk.add_texts(text);
    bytes += text.size() + sizeof(uint32_t);
  }
  return row;
}

}  // namespace

absl::Status SendColumns(const Table& table, Send<v1::TablePart> send) {
  for (const Column& column : table.columns) {
    size_t row = 0;
    do {
      v1::TablePart part;
      part.mutable_column()->set_name(column.name);
      row = FillChunk(column, row, *part.mutable_column());
      RETURN_IF_ERROR(send(part));
    } while (row < table.rows());
  }
  return absl::OkStatus();
}

}  // namespace steelyard::server
