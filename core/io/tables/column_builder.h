// The making of columns, which every reader shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/tables/read_table.h"

namespace steelyard {

// RESOURCE_EXHAUSTED if a table that is read from `file` may not hold so much.
absl::Status CheckTableBytes(std::string_view file, double bytes, const TableLimits& limits);

// Resizes an empty column.
void AllocateNumbers(std::vector<double>& numbers, size_t rows);

// Distinct labels, numbered in order of first appearance.
class LabelSet {
 public:
  uint32_t CodeOf(const std::string& label);
  bool empty() const { return codes_.empty(); }
  size_t bytes() const { return bytes_; }
  std::vector<std::string> Finish() &&;

 private:
  absl::flat_hash_map<std::string, uint32_t> codes_;
  size_t bytes_ = 0;
};

// Builds one column, cell after cell.
class ColumnBuilder {
 public:
  explicit ColumnBuilder(std::string name) : column_{.name = std::move(name)} {}

  size_t bytes() const;

  void Reserve(size_t more) { column_.numbers.reserve(column_.numbers.size() + more); }
  void AddNumbers(std::span<const double> numbers);
  // A text that spells a number keeps that number, and its spelling too where that says more.
  void AddText(std::string_view text);
  void Append(const Column& other);

  Column Finish(Edition edition) &&;

 private:
  // Gives each cell that has no label yet the spelling of its number.
  void LabelNumbers();

  Column column_;
  LabelSet labels_;
  bool has_text_ = false;
  bool has_declared_text_ = false;
};

}  // namespace steelyard
