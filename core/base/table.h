// Named columns of one length. Once built, a table is shared as const between threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace steelyard {

struct Column {
  std::string name;
  // One for each row: NaN where the cell is empty or is text.
  std::vector<double> numbers = {};
  // If any cell is text or an identifier, every cell as it was written: row i holds
  // labels[codes[i]]. Labels are distinct.
  std::vector<uint32_t> codes = {};
  std::vector<std::string> labels = {};
  // The labels tell cells apart even where their numbers are equal, as 007 and 7 are.
  bool has_identifiers = false;
  // It comes from an SNANA file and holds -9, -99 or -999, which there mean "no value".
  bool has_sentinels = false;
  // The name or some label was not UTF-8, and has its stray bytes spelled out, as in \xe9.
  bool garbled = false;

  bool has_text() const { return !labels.empty(); }
  // The cell's text, or its number in full.
  std::string Cell(size_t row) const;
  // The name of the cell's group: its text or identifier, or else its number in full.
  std::string Level(size_t row) const;
  // The same for each label.
  std::vector<std::string> LevelsOfLabels() const;
};

// Rows from `first_row` on were read from consecutive lines of one file.
struct RowOrigin {
  size_t first_row = 0;
  uint32_t file = 0;
  // 0 if the file has no lines, in which case its rows are counted.
  size_t first_line = 0;
};

// A square matrix is a table with one column: its N x N values, by rows.
struct Table {
  std::vector<Column> columns;
  std::vector<std::string> files = {};
  // In order of rows. Empty if the table came from no file.
  std::vector<RowOrigin> origins = {};

  size_t rows() const { return columns.empty() ? 0 : columns.front().numbers.size(); }
  size_t bytes() const;
  std::vector<std::string> names() const;

  // Null if there is none.
  const Column* Find(std::string_view name) const;

  // Where a user finds a row: "data.csv:17", "data.fits row 16" or "row 16".
  std::string Locate(size_t row) const;

  // Whether every model would find the same in both.
  bool HasSameCells(const Table& other) const;

  // A copy of the given rows, without their origins.
  Table Select(std::span<const uint32_t> rows) const;
};

}  // namespace steelyard
