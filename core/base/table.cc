#include "core/base/table.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"

namespace steelyard {

std::string Column::Cell(size_t row) const {
  return has_text() ? labels[codes[row]] : FormatNumber(numbers[row]);
}

size_t Table::bytes() const {
  size_t total = origins.size() * sizeof(RowOrigin);
  for (const Column& column : columns) {
    total += column.numbers.size() * sizeof(double) + column.codes.size() * sizeof(uint32_t);
    for (const std::string& label : column.labels) total += sizeof(std::string) + label.size();
  }
  return total;
}

std::vector<std::string> Table::names() const {
  std::vector<std::string> result;
  result.reserve(columns.size());
  for (const Column& column : columns) result.push_back(column.name);
  return result;
}

const Column* Table::Find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

std::string Table::Locate(size_t row) const {
  const auto next = std::ranges::upper_bound(origins, row, {}, &RowOrigin::first_row);
  if (next == origins.begin()) return Cat("row ", row + 1);
  const RowOrigin& origin = *std::prev(next);
  const size_t offset = row - origin.first_row;
  if (origin.first_line == 0) return Cat(files[origin.file], " row ", offset + 1);
  return Cat(files[origin.file], ":", origin.first_line + offset);
}

Table Table::Select(std::span<const uint32_t> rows) const {
  Table result;
  for (const Column& column : columns) {
    Column& copy =
        result.columns.emplace_back(Column{.name = column.name, .labels = column.labels});
    copy.numbers.reserve(rows.size());
    for (const uint32_t row : rows) {
      copy.numbers.push_back(column.numbers[row]);
      if (column.has_text()) copy.codes.push_back(column.codes[row]);
    }
  }
  return result;
}

}  // namespace steelyard
