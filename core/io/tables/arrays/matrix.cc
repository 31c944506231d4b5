#include "core/io/tables/arrays/matrix.h"

#include <Eigen/Cholesky>
#include <cmath>
#include <utility>

#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/tables/column_builder.h"
#include "core/io/tables/text/records.h"

namespace steelyard {
namespace {

constexpr const char* kMatrixColumn = "matrix";
// Inverting cannot be interrupted, and at this size takes about a minute.
constexpr size_t kLargestInverse = 10'000;
// Mirrored elements may differ by this share of the geometric mean of their diagonal elements,
// since files are often written to six digits.
constexpr double kInverseAsymmetry = 1e-5;

size_t SideOfSquare(size_t count) { return std::llround(std::sqrt(static_cast<double>(count))); }

// The N whose triangle holds `count` values, or the largest whose triangle holds fewer.
size_t SideOfTriangle(size_t count) {
  return static_cast<size_t>((std::sqrt(8 * static_cast<double>(count) + 1) - 1) / 2);
}

size_t TriangleOf(size_t side) { return side * (side + 1) / 2; }

absl::StatusOr<std::vector<double>> Unpacked(std::span<const double> packed,
                                             const Reading& reading) {
  const size_t side = SideOfTriangle(packed.size());
  if (side == 0 || TriangleOf(side) != packed.size()) {
    return BadInput("no packed matrix has ", packed.size(), " values: one of ", side, " rows has ",
                    TriangleOf(side), ", and one of ", side + 1, " has ", TriangleOf(side + 1));
  }
  RETURN_IF_ERROR(CheckTableBytes("the matrix", side * side * sizeof(double), reading.limits));
  const bool upper = reading.format.packed() == v1::TableFormat::UPPER;
  std::vector<double> values(side * side);
  for (size_t i = 0, next = 0; i < side; ++i) {
    for (size_t j = upper ? i : 0; j < (upper ? side : i + 1); ++j) {
      values[i * side + j] = values[j * side + i] = packed[next++];
    }
  }
  return values;
}

absl::Status Invert(std::vector<double>& values) {
  const auto side = static_cast<Eigen::Index>(SideOfSquare(values.size()));
  if (std::cmp_greater(side, kLargestInverse)) {
    return OverLimit("a matrix with `inverse` may have at most ", kLargestInverse, " rows");
  }
  Eigen::Map<Eigen::MatrixXd> matrix(values.data(), side, side);
  if (!matrix.allFinite()) return BadInput("the inverse holds a value that is not finite");
  for (Eigen::Index i = 0; i < side; ++i) {
    for (Eigen::Index j = 0; j < i; ++j) {
      const double scale = std::sqrt(std::abs(matrix(i, i))) * std::sqrt(std::abs(matrix(j, j)));
      if (std::abs(matrix(i, j) - matrix(j, i)) > kInverseAsymmetry * scale) {
        return BadInput("the inverse is not symmetric at row ", i + 1, ", column ", j + 1);
      }
      matrix(i, j) = (matrix(i, j) + matrix(j, i)) / 2;
    }
  }
  const Eigen::LLT<Eigen::MatrixXd> factor(matrix);
  if (factor.info() != Eigen::Success) {
    return BadInput(
        "the inverse is not positive definite. If it is packed, is the triangle the right one?");
  }
  matrix.setIdentity();
  factor.solveInPlace(matrix);
  for (Eigen::Index i = 0; i < side; ++i) {
    for (Eigen::Index j = 0; j < i; ++j) matrix(j, i) = matrix(i, j);
  }
  return absl::OkStatus();
}

// `values` are a triangle if the format says so, and otherwise N x N.
absl::StatusOr<Table> MatrixOf(std::vector<double> values, std::vector<std::string> files,
                               const Reading& reading) {
  if (reading.format.packed() != v1::TableFormat::WHOLE) {
    ASSIGN_OR_RETURN(values, Unpacked(values, reading));
  }
  if (reading.format.inverse()) RETURN_IF_ERROR(Invert(values));
  Table table = {.columns = {}, .files = std::move(files)};
  table.columns.push_back({.name = kMatrixColumn, .numbers = std::move(values)});
  return table;
}

std::string_view PackingHint(size_t count) {
  return TriangleOf(SideOfTriangle(count)) == count ? ". If they are a triangle, give `packed`"
                                                    : "";
}

// Commas separate the cells unless the row has semicolons, beside which they are decimal marks.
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
  size_t last_width = 0;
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
                    FormatNumber(side), ", and ", values.size(), " values follow, not N x N",
                    PackingHint(values.size()), PackingHint(values.size() + 1));
  }
  if (lines.odd_line != 0) {
    return BadInput(file, ":", lines.odd_line, ": this row has ", lines.odd_width,
                    " values, but the first has ", lines.first_width);
  }
  if (lines.count == lines.first_width) return absl::OkStatus();
  return BadInput(file, ": a matrix must be square, but this has ", lines.count, " rows of ",
                  lines.first_width, " values");
}

// Where a triangle has a line for each row, its shape shows which one it is.
absl::Status CheckPackedForm(std::string_view file, const MatrixLines& lines,
                             v1::TableFormat::Packing packing, std::vector<double>& values) {
  const size_t side = SideOfTriangle(values.size());
  const bool sized = lines.first_width == 1 && values.size() == TriangleOf(side) + 1 &&
                     values.front() == static_cast<double>(side);
  if (sized) values.erase(values.begin());
  if (lines.count > 1 && lines.odd_line == 0 && lines.count == lines.first_width) {
    return BadInput(file, ": holds a whole square matrix, so it takes no `packed`");
  }
  const bool upper = lines.last_width == 1;
  const bool by_rows = side > 1 && values.size() == TriangleOf(side) &&
                       lines.count == side + (sized ? 1 : 0) && (upper || lines.last_width == side);
  if (by_rows && upper != (packing == v1::TableFormat::UPPER)) {
    return BadInput(file, ": its lines are those of the ", upper ? "upper" : "lower",
                    " triangle, but `packed` names the other");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Table> ReadTextMatrix(const TextFile& file, const Reading& reading) {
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
    lines.last_width = width;
    if (lines.count++ == 0) lines.first_width = width;
    if (width != lines.first_width && lines.odd_line == 0) {
      lines.odd_line = record.line;
      lines.odd_width = width;
    }
    RETURN_IF_ERROR(CheckTableBytes(file.name, values.size() * sizeof(double), reading.limits));
    RETURN_IF_ERROR(reading.execution.status());
  }
  const v1::TableFormat::Packing packing = reading.format.packed();
  RETURN_IF_ERROR(packing == v1::TableFormat::WHOLE
                      ? CheckForm(file.name, lines, values)
                      : CheckPackedForm(file.name, lines, packing, values));
  absl::StatusOr<Table> matrix = MatrixOf(std::move(values), {file.name}, reading);
  RETURN_IF_ERROR(At(file.name, matrix.status()));
  return matrix;
}

absl::StatusOr<Table> ToMatrix(Table table, const Reading& reading) {
  const size_t width = table.columns.size();
  const size_t count = table.rows() * width;
  const size_t side = SideOfSquare(count);
  if (reading.format.packed() != v1::TableFormat::WHOLE) {
    if (width > 1 && table.rows() > 1) {
      return BadInput("a packed matrix has one dimension, but this has ", table.rows(), " x ",
                      width, " values");
    }
  } else if (count == 0 || side * side != count || (width != 1 && width != side)) {
    return BadInput("a matrix must be square, but this has ", table.rows(), " x ", width, " values",
                    width == 1 ? PackingHint(count) : "");
  }
  std::vector<double> values(count);
  for (size_t j = 0; j < width; ++j) {
    const Column column = std::move(table.columns[j]);
    if (column.has_text() && !column.has_identifiers) return BadInput("a matrix cannot hold text");
    for (size_t i = 0; i < column.numbers.size(); ++i) values[i * width + j] = column.numbers[i];
  }
  return MatrixOf(std::move(values), std::move(table.files), reading);
}

}  // namespace steelyard
