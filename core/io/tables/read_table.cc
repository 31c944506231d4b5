#include "core/io/tables/read_table.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/io/cell_text.h"
#include "core/io/tables/arrays/fits.h"
#include "core/io/tables/arrays/matrix.h"
#include "core/io/tables/arrays/npy.h"
#include "core/io/tables/arrays/npz.h"
#include "core/io/tables/cell_rules.h"
#include "core/io/tables/column_builder.h"
#include "core/io/tables/column_names.h"
#include "core/io/tables/decode.h"
#include "core/io/tables/text/records.h"
#include "core/io/tables/text/text_table.h"

namespace steelyard {
namespace {

using BinaryReader = absl::StatusOr<Table> (*)(std::string_view bytes, const Reading& reading);

// A file after decompression. `bytes` may point into `storage`, so it must not move.
struct Content {
  std::string name;
  std::string_view bytes;
  std::string storage;
  // Null for text.
  BinaryReader binary_reader = nullptr;
};

absl::Status Decode(const FileBytes& file, size_t most_bytes, const Reading& reading,
                    Content& content) {
  content.bytes = file.bytes;
  if (IsGzip(content.bytes)) {
    ASSIGN_OR_RETURN(content.storage, Gunzip(content.bytes, most_bytes, reading.execution));
    content.bytes = content.storage;
  }
  if (IsNpz(content.bytes)) {
    ASSIGN_OR_RETURN(content.storage, ArrayOfNpz(content.bytes, reading.format.key(), most_bytes));
    content.bytes = content.storage;
  } else if (!reading.format.key().empty()) {
    return BadInput("is not an .npz file, so it takes no `key`");
  }
  if (!reading.format.hdu().empty() && !IsFits(content.bytes)) {
    return BadInput("is not a FITS file, so it takes no `hdu`");
  }
  if (IsNpy(content.bytes)) {
    content.binary_reader = ReadNpy;
  } else if (IsFits(content.bytes)) {
    content.binary_reader = ReadFits;
  } else {
    ASSIGN_OR_RETURN(content.bytes, PlainText(content.bytes, content.storage));
  }
  return absl::OkStatus();
}

// Decodes a few files at a time, so that they cannot pass the limit by much before it is checked.
absl::Status DecodeAll(std::span<const FileBytes> files, const Reading& reading,
                       std::span<Content> contents) {
  constexpr size_t kAtOnce = 2;
  size_t total = 0;
  for (size_t first = 0; first < files.size(); first += kAtOnce) {
    std::vector<absl::Status> statuses(std::min(kAtOnce, files.size() - first));
    reading.execution.For(statuses.size(), [&](size_t i) {
      statuses[i] =
          Decode(files[first + i], reading.limits.bytes - total, reading, contents[first + i]);
    });
    RETURN_IF_ERROR(reading.execution.status());
    for (size_t i = 0; i < statuses.size(); ++i) {
      Content& content = contents[first + i];
      content.name = ValidUtf8(files[first + i].name);
      RETURN_IF_ERROR(At(content.name, statuses[i]));
      total += content.bytes.size();
      RETURN_IF_ERROR(CheckTableBytes(content.name, total, reading.limits));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Table> ReadBinary(const Content& content, const Reading& reading) {
  absl::StatusOr<Table> table = content.binary_reader(content.bytes, reading);
  RETURN_IF_ERROR(At(content.name, table.status()));
  std::vector<std::string> names = table->names();
  if (const auto& given_names = reading.format.names(); !given_names.empty()) {
    if (std::cmp_not_equal(given_names.size(), names.size())) {
      return BadInput(content.name, ": has ", names.size(), " columns, but `names` has ",
                      given_names.size());
    }
    names.assign(given_names.begin(), given_names.end());
  }
  names = DistinctNames(std::move(names));
  for (size_t i = 0; i < names.size(); ++i) table->columns[i].name = ValidUtf8(names[i]);
  table->files = {content.name};
  table->origins = {RowOrigin()};
  return table;
}

absl::StatusOr<Table> ReadOne(const Content& content, const Reading& reading) {
  if (content.binary_reader != nullptr) return ReadBinary(content, reading);
  const TextFile file = {content.name, content.bytes};
  return ReadTextTable({&file, 1}, reading);
}

absl::StatusOr<Table> ReadInTurn(std::span<const Content> contents, const Reading& reading) {
  Table table;
  std::vector<std::string> first_names;
  std::vector<ColumnBuilder> columns;
  size_t rows = 0;
  size_t bytes = 0;
  for (const Content& content : contents) {
    ASSIGN_OR_RETURN(const Table part, ReadOne(content, reading));
    RETURN_IF_ERROR(reading.execution.status());
    RETURN_IF_ERROR(CheckTableBytes(content.name, bytes += part.bytes(), reading.limits));
    if (table.files.empty()) {
      first_names = part.names();
      for (const std::string& name : first_names) columns.emplace_back(name);
    }
    ASSIGN_OR_RETURN(const std::vector<size_t> places,
                     MatchColumns(content.name, part.names(), contents[0].name, first_names));
    for (size_t i = 0; i < places.size(); ++i) columns[places[i]].Append(part.columns[i]);
    for (const RowOrigin& origin : part.origins) {
      table.origins.push_back(
          {rows + origin.first_row, static_cast<uint32_t>(table.files.size()), origin.first_line});
    }
    table.files.push_back(content.name);
    rows += part.rows();
  }
  for (ColumnBuilder& column : columns)
    table.columns.push_back(std::move(column).Finish(reading.edition));
  return table;
}

// Text files are read together, which needs no copy and keeps every cell of text as written.
absl::StatusOr<Table> ReadRows(std::span<const Content> contents, const Reading& reading) {
  if (contents.size() == 1) return ReadOne(contents[0], reading);
  std::vector<TextFile> texts;
  for (const Content& content : contents) {
    if (content.binary_reader != nullptr) return ReadInTurn(contents, reading);
    texts.push_back({content.name, content.bytes});
  }
  return ReadTextTable(texts, reading);
}

absl::StatusOr<Table> ReadMatrix(std::span<const Content> contents, const Reading& reading) {
  if (contents.size() > 1) return BadInput("a matrix is one file, not ", contents.size());
  const Content& content = contents[0];
  if (content.binary_reader == nullptr) {
    return ReadTextMatrix({content.name, content.bytes}, reading);
  }
  absl::StatusOr<Table> matrix = content.binary_reader(content.bytes, reading);
  if (matrix.ok()) {
    matrix->files = {content.name};
    matrix = ToMatrix(*std::move(matrix), reading);
  }
  RETURN_IF_ERROR(At(content.name, matrix.status()));
  return matrix;
}

// A column `source` that the files already have is kept, and this one is called `source_file`.
void AddSourceColumn(Table& table) {
  Column source = {.name = "source", .numbers = std::vector(table.rows(), kNaN)};
  while (table.Find(source.name) != nullptr) source.name += "_file";
  LabelSet labels;
  for (size_t i = 0; i < table.origins.size(); ++i) {
    const size_t end = i + 1 < table.origins.size() ? table.origins[i + 1].first_row : table.rows();
    if (end == source.codes.size()) continue;
    source.codes.resize(end, labels.CodeOf(table.files[table.origins[i].file]));
  }
  source.labels = std::move(labels).Finish();
  table.columns.push_back(std::move(source));
}

// GetDist names the columns of its chains in a file of their own: a parameter a line, with a star
// after a derived one, and then its label.
v1::TableFormat WithGetDistNames(v1::TableFormat format, std::string_view paramnames) {
  format.add_names("weight");
  format.add_names("minuslogpost");
  for (Lines lines(paramnames); !lines.done();) {
    std::string_view name = Stripped(lines.Next());
    name = name.substr(0, name.find_first_of("* \t"));
    if (!name.empty() && !name.starts_with('#')) format.add_names(ValidUtf8(DecodeChainName(name)));
  }
  return format;
}

absl::StatusOr<Table> ReadFiles(std::span<const FileBytes> files, const Reading& reading) {
  if (files.empty()) return BadInput("there is no file to read");
  if (files.size() > 1 && files.back().name.ends_with(".paramnames") &&
      reading.format.names().empty()) {
    const v1::TableFormat named = WithGetDistNames(reading.format, files.back().bytes);
    return ReadFiles(files.first(files.size() - 1),
                     {named, reading.execution, reading.limits, reading.edition});
  }
  std::vector<Content> contents(files.size());
  RETURN_IF_ERROR(DecodeAll(files, reading, contents));
  if (reading.format.matrix()) return ReadMatrix(contents, reading);
  ASSIGN_OR_RETURN(Table table, ReadRows(contents, reading));
  if (reading.edition != Edition::kFirst) FlagStrayBytes(table);
  if (files.size() > 1 || reading.format.add_source()) AddSourceColumn(table);
  RETURN_IF_ERROR(CheckTableBytes(contents[0].name, table.bytes(), reading.limits));
  return table;
}

}  // namespace

absl::StatusOr<Table> ReadTable(std::span<const FileBytes> files, const v1::TableFormat& format,
                                const Execution& execution, const TableLimits& limits,
                                Edition edition) {
  absl::StatusOr<Table> table = ReadFiles(files, {format, execution, limits, edition});
  if (table.ok()) return table;
  // A message may quote a file's own bytes.
  return absl::Status(table.status().code(), ValidUtf8(std::string(table.status().message())));
}

v1::TableInfo DescribeTable(const Table& table) {
  v1::TableInfo info;
  info.set_rows(table.rows());
  info.set_bytes(table.bytes());
  for (const std::string& file : table.files) info.add_files(file);
  for (const Column& column : table.columns) {
    size_t missing = 0;
    double min = kInfinity;
    double max = -kInfinity;
    for (const double number : column.numbers) {
      if (number >= min && number <= max) [[likely]]
        continue;
      missing += std::isnan(number) ? 1 : 0;
      if (!std::isfinite(number)) continue;
      min = std::min(min, number);
      max = std::max(max, number);
    }
    v1::ColumnInfo& described = *info.add_columns();
    described.set_name(column.name);
    described.set_text(column.has_text());
    described.set_missing(missing);
    described.set_min(min <= max ? min : kNaN);
    described.set_max(min <= max ? max : kNaN);
  }
  return info;
}

}  // namespace steelyard
