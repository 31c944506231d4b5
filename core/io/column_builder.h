// Builds one column, cell after cell. It holds plain numbers until it meets a cell of text, and
// from then on a label for every cell too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "core/base/table.h"

namespace steelyard {

class ColumnBuilder {
 public:
  explicit ColumnBuilder(std::string name) : column_{.name = std::move(name)} {}

  const std::string& name() const { return column_.name; }
  size_t rows() const { return column_.numbers.size(); }

  void AddNumbers(std::span<const double> numbers);
  // A text that spells a number keeps that number, and its spelling if the column has text.
  void AddText(std::string_view text);
  void Append(const Column& other);

  Column Finish() &&;

 private:
  uint32_t CodeOf(std::string_view label);
  // Gives each cell that has no label yet the spelling of its number.
  void LabelNumbers();

  Column column_;
  absl::flat_hash_map<std::string, uint32_t> codes_;
};

}  // namespace steelyard
