#include "core/io/tables/arrays/matrix.h"

#include <cmath>

#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/tables/column_builder.h"
#include "core/io/tables/text/records.h"

namespace steelyard {
namespace {

constexpr const char* kMatrixColumn = "matrix";

// Commas part the cells only where nothing else does: beside semicolons they are decimal marks.
Dialect DialectOfRow(std::string_view row) {
  row = row.substr(0, row.find('#'));
  const bool comma = row.find(',') != std::string_view::npos;
  if (row.find(';') != std::string_view::npos) return {';', comma ? ',' : '.'};
  return {comma ? ',' : ' '};
}

absl::Status AppendRow(std::string_view row, std::vector<double>& values) {
  const Dialect dialect = DialectOfRow(row);
  for (CellReader cells(row, dialect); !cells.done();) {
    if (double value = 0; cells.TakeNumber(value)) {
      values.push_back(value);
      continue;
    }
    const std::string_view cell = Unquoted(cells.Take());
    if (const auto value = SpelledNumber(cell, dialect.decimal_mark)) {
      values.push_back(*value);
    } else if (!cell.empty() || !cells.done()) {
      return BadInput(Quoted(cell), " is not a number");
    }
  }
  return absl::OkStatus();
}

// The lines of a matrix file, as far as they tell its form.
struct MatrixLines {
  size_t count = 0;
  size_t first_width = 0;
  // The first line of another width, if any.
  size_t odd_line = 0;
  size_t odd_width = 0;
};

absl::Status CheckForm(std::string_view file, const MatrixLines& lines,
                       std::vector<double>& values) {
  if (values.empty()) return BadInput(file, ": holds no numbers");
  if (lines.first_width == 1 && values.size() > 1) {
    const double side = values.front();
    values.erase(values.begin());
    if (side == std::floor(side) && side > 0 && side * side == static_cast<double>(values.size())) {
      return absl::OkStatus();
    }
    return BadInput(file, ": the first line should hold the matrix's size, N. It holds ",
                    FormatNumber(side), ", and ", values.size(), " values follow, not N x N");
  }
  if (lines.odd_line != 0) {
    return BadInput(file, ":", lines.odd_line, ": this row has ", lines.odd_width,
                    " values, but the first has ", lines.first_width);
  }
  if (lines.count == lines.first_width) return absl::OkStatus();
  return BadInput(file, ": a matrix must be square, but this has ", lines.count, " rows of ",
                  lines.first_width, " values");
}

}  // namespace

absl::StatusOr<Table> ReadTextMatrix(const TextFile& file, const Execution& execution,
                                     const TableLimits& limits) {
  std::vector<double> values;
  MatrixLines lines;
  for (RecordReader reader(file.text, {}); !reader.done();) {
    const Record record = reader.Next();
    if (record.is_comment() || record.is_blank(DialectOfRow(record.text))) continue;
    const size_t before = values.size();
    if (const absl::Status status = AppendRow(record.text, values); !status.ok()) {
      if (values.empty()) continue;  // A title or a header.
      return At(Cat(file.name, ":", record.line), status);
    }
    const size_t width = values.size() - before;
    if (lines.count++ == 0) lines.first_width = width;
    if (width != lines.first_width && lines.odd_line == 0) {
      lines.odd_line = record.line;
      lines.odd_width = width;
    }
    RETURN_IF_ERROR(CheckTableBytes(file.name, values.size() * sizeof(double), limits));
    RETURN_IF_ERROR(execution.status());
  }
  RETURN_IF_ERROR(CheckForm(file.name, lines, values));
  Table table = {.columns = {}, .files = {file.name}};
  table.columns.push_back({.name = kMatrixColumn, .numbers = std::move(values)});
  return table;
}

absl::StatusOr<Table> ToMatrix(Table table) {
  const size_t width = table.columns.size();
  const size_t count = table.rows() * width;
  const auto side = static_cast<size_t>(std::llround(std::sqrt(static_cast<double>(count))));
  if (count == 0 || side * side != count || (width != 1 && width != side)) {
    return BadInput("a matrix must be square, but this has ", table.rows(), " x ", width,
                    " values");
  }
  std::vector<double> values(count);
  for (size_t j = 0; j < width; ++j) {
    const Column column = std::move(table.columns[j]);
    if (column.has_text()) return BadInput("a matrix cannot hold text");
    for (size_t i = 0; i < column.numbers.size(); ++i) values[i * width + j] = column.numbers[i];
  }
  Table matrix = {.columns = {}, .files = std::move(table.files)};
  matrix.columns.push_back({.name = kMatrixColumn, .numbers = std::move(values)});
  return matrix;
}

}  // namespace steelyard
