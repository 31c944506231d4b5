// Reads many numbers such as -12.345 at once, each to the nearest double.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace steelyard {

// Consecutive cells of a text.
struct CellBatch {
  // The work on this many stays in the first cache.
  static constexpr size_t kMost = 1024;
  // Loops take this many cells at a time, and so write past the last.
  static constexpr size_t kGroup = 8;
  template <typename T>
  using Each = std::array<T, kMost + 2 * kGroup>;

  size_t count = 0;
  // Cell i lies between the bytes at stops[i] and stops[i + 1].
  Each<const char*> stops;
  alignas(64) Each<double> numbers;

  // Without the spaces before it, or a carriage return that ends its line.
  std::string_view Text(size_t i) const {
    const char* start = stops[i] + 1;
    const char* end = stops[i + 1];
    while (*start == ' ' && start < end) [[unlikely]]
      ++start;
    if (end[-1] == '\r' && *end == '\n') [[unlikely]]
      --end;
    return {start, end};
  }
};

// This many bytes must be readable on either side of the cells.
inline constexpr size_t kDecimalMargin = 24;

// Sets the cells' numbers. It gives NaN for a cell that is no plain decimal, may be an identifier,
// or is too long or too near a tie. A general parser must read those.
void ReadDecimals(char decimal_mark, CellBatch& cells);

}  // namespace steelyard
