#include "core/io/tables/table_builder.h"

#include <bit>
#include <cstring>
#include <utility>

#include "core/base/text.h"
#include "core/io/tables/arrays/matrix.h"
#include "core/io/tables/cell_rules.h"

namespace steelyard {

static_assert(std::endian::native == std::endian::little, "float64 chunks are copied as they are");

absl::Status TableBuilder::Add(const v1::ColumnChunk& chunk) {
  const std::string& bytes = chunk.float64();
  if (chunk.name().empty()) return BadInput("a column has no name");
  const std::string place = Cat("column ", Quoted(chunk.name()));
  if (!chunk.numbers().empty() + !bytes.empty() + !chunk.texts().empty() > 1) {
    return BadInput(place, ": a chunk must fill only one of numbers, float64 and texts");
  }
  if (bytes.size() % sizeof(double) != 0) {
    return BadInput(place, ": ", bytes.size(), " bytes are not a whole number of doubles");
  }
  const auto [entry, added] = index_of_.try_emplace(chunk.name(), columns_.size());
  if (added) columns_.push_back({ColumnBuilder(chunk.name())});
  if (columns_.size() > limits_.columns) {
    return OverLimit("a table may have at most ", limits_.columns, " columns");
  }

  Growing& growing = columns_[entry->second];
  std::vector<double> piece(chunk.numbers().begin(), chunk.numbers().end());
  if (!bytes.empty()) {
    // A string's bytes need not be aligned for doubles.
    piece.resize(bytes.size() / sizeof(double));
    std::memcpy(piece.data(), bytes.data(), bytes.size());
  }
  if (!piece.empty())
    bytes_ += growing.pieces.emplace_back(std::move(piece)).size() * sizeof(double);
  if (!chunk.texts().empty()) {
    growing.Join();
    const size_t before = growing.column.bytes();
    for (const std::string& text : chunk.texts()) growing.column.AddText(text);
    bytes_ += growing.column.bytes() - before;
  }
  return CheckTableBytes(place, bytes_, limits_);
}

void TableBuilder::Growing::Join() {
  size_t count = 0;
  for (const std::vector<double>& piece : pieces) count += piece.size();
  if (count > 0) column.Reserve(count);
  for (std::vector<double>& piece : pieces) column.AddNumbers(std::exchange(piece, {}));
  pieces.clear();
}

void TableBuilder::JoinPieces() {
  for (Growing& growing : columns_) growing.Join();
}

absl::StatusOr<Table> TableBuilder::Finish(const v1::TableFormat& format) && {
  if (columns_.empty()) return BadInput("the upload holds no file and no column");
  Table table;
  JoinPieces();
  for (Growing& growing : columns_) {
    const Column& column = table.columns.emplace_back(std::move(growing.column).Finish(edition_));
    if (column.numbers.size() != table.rows()) {
      return BadInput("column ", Quoted(column.name), " has ", column.numbers.size(),
                      " cells, but ", Quoted(table.columns[0].name), " has ", table.rows());
    }
  }
  if (format.matrix()) return ToMatrix(std::move(table), {format, {}, limits_, edition_});
  if (edition_ != Edition::kFirst) FlagStrayBytes(table);
  return table;
}

}  // namespace steelyard
