// Shorthand for the tests of readers and writers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/io/file_sink.h"
#include "core/io/tables/read_table.h"
#include "tests/support/paths.h"

namespace steelyard::testing {

inline std::string SampleFile(const std::string& name) {
  return ReadFile(SourcePath("tests/io/data/" + name));
}

inline absl::StatusOr<Table> ReadBytes(const std::string& bytes, const v1::TableFormat& format = {},
                                       const TableLimits& limits = {}) {
  const std::vector<FileBytes> files = {{"t.csv", bytes}};
  return ReadTable(files, format, {}, limits);
}

inline v1::TableFormat WithNames(const std::vector<std::string>& names) {
  v1::TableFormat format;
  for (const std::string& name : names) format.add_names(name);
  return format;
}

inline v1::TableFormat AsMatrix() {
  v1::TableFormat format;
  format.set_matrix(true);
  return format;
}

// As in "x=1|2 name=a|b".
inline std::string Shown(const absl::StatusOr<Table>& table) {
  if (!table.ok()) return table.status().ToString();
  std::string text;
  for (const Column& column : table->columns) {
    text += Cat(text.empty() ? "" : " ", column.name, "=");
    for (size_t row = 0; row < table->rows(); ++row)
      text += Cat(row > 0 ? "|" : "", column.Cell(row));
  }
  return text;
}

using Files = std::map<std::string, std::string, std::less<>>;

inline FileSink Into(Files& files) {
  return [&files](std::string_view name, std::string_view piece) {
    files[std::string(name)] += piece;
    return piece.size() <= kLargestFilePiece ? absl::OkStatus() : BadInput("too large a piece");
  };
}

}  // namespace steelyard::testing
