#include "core/io/tables/table_builder.h"

#include <bit>
#include <cstring>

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
  if (added) columns_.emplace_back(chunk.name());
  if (columns_.size() > limits_.columns) {
    return OverLimit("a table may have at most ", limits_.columns, " columns");
  }

  ColumnBuilder& column = columns_[entry->second];
  const size_t before = column.bytes();
  // A string's bytes need not be aligned for doubles.
  aligned_.resize(bytes.size() / sizeof(double));
  if (!bytes.empty()) std::memcpy(aligned_.data(), bytes.data(), bytes.size());
  column.AddNumbers(aligned_);
  column.AddNumbers({chunk.numbers().data(), static_cast<size_t>(chunk.numbers_size())});
  for (const std::string& text : chunk.texts()) column.AddText(text);
  bytes_ += column.bytes() - before;
  return CheckTableBytes(place, bytes_, limits_);
}

absl::StatusOr<Table> TableBuilder::Finish(const v1::TableFormat& format) && {
  if (columns_.empty()) return BadInput("the upload holds no file and no column");
  Table table;
  for (ColumnBuilder& builder : columns_) {
    const Column& column = table.columns.emplace_back(std::move(builder).Finish(edition_));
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
