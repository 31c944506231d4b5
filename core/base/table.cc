#include "core/base/table.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/base/status.h"
#include "core/base/text.h"

namespace steelyard {

std::string Column::Cell(size_t row) const {
  return has_text() ? labels[codes[row]] : FormatNumber(numbers[row]);
}

std::string Column::Level(size_t row) const {
  // Adding 0 turns -0 into 0.
  return has_identifiers || std::isnan(numbers[row]) ? Cell(row) : FormatNumber(numbers[row] + 0.0);
}

std::vector<std::string> Column::LevelsOfLabels() const {
  std::vector<std::string> levels = labels;
  std::vector<bool> met(labels.size());
  for (size_t row = 0; row < codes.size(); ++row) {
    if (!met[codes[row]]) levels[codes[row]] = Level(row);
    met[codes[row]] = true;
  }
  return levels;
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

bool Table::HasSameCells(const Table& other) const {
  const auto rest = [](const Column& c) {
    return std::tie(c.name, c.codes, c.labels, c.has_identifiers, c.has_sentinels, c.garbled);
  };
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  return std::ranges::equal(columns, other.columns, [&](const Column& a, const Column& b) {
    return rest(a) == rest(b) && std::ranges::equal(a.numbers, b.numbers, same);
  });
}

Table Table::Select(std::span<const uint32_t> rows) const {
  Table result;
  for (const Column& column : columns) {
    Column& copy = result.columns.emplace_back(Column{.name = column.name,
                                                      .labels = column.labels,
                                                      .has_identifiers = column.has_identifiers,
                                                      .has_sentinels = column.has_sentinels,
                                                      .garbled = column.garbled});
    copy.numbers.reserve(rows.size());
    for (const uint32_t row : rows) {
      copy.numbers.push_back(column.numbers[row]);
      if (column.has_text()) copy.codes.push_back(column.codes[row]);
    }
  }
  return result;
}

}  // namespace steelyard
