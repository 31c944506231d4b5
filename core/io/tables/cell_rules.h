// The rules for cells that mean more than their number, whatever format they come in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/table.h"

namespace steelyard {

// From here on, a double cannot tell neighbouring whole numbers apart.
inline constexpr double kLongInteger = 0x1p53;

// Whether a number that is written as `digits`, without its sign, may be lost in a double: a whole
// number that is long or has a leading zero.
inline bool IsIdentifier(std::string_view digits, double size) {
  return digits.size() > 1 && (size >= kLongInteger || (digits[0] == '0' && digits[1] >= '0')) &&
         std::ranges::all_of(digits, [](char c) { return c >= '0' && c <= '9'; });
}

// Decides whether a column's labels are identifiers, and drops them if its numbers say as much.
// If the file `declares` the cells to be text, any spelling but a number's own is an identifier.
void SettleLabels(Column& column, bool declared);

// If a column of 64-bit integers has long ones, labels each cell with what `spell` gives its row.
void LabelLongIntegers(Column& column, absl::FunctionRef<std::string(size_t row)> spell);

// Astropy keeps the mask of a column `flux` in a column `flux.mask`, and says so in a header
// that holds this key.
inline constexpr std::string_view kAstropyMaskKey = "__serialized_columns__";

struct Mask {
  size_t values = 0;
  size_t flags = 0;
};
std::vector<Mask> FindMasks(std::span<const std::string> names);

// Empties the masked cells among the rows from `first` up to `end`.
void ApplyMask(Mask mask, size_t first, size_t end, Table& table);

// These set Column::has_sentinels and Column::garbled.
void FlagSentinels(Table& table);
void FlagStrayBytes(Table& table);

}  // namespace steelyard
