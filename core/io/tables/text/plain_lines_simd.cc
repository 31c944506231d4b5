#include <fast_float/fast_float.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "core/io/tables/cell_rules.h"
#include "core/io/tables/text/decimals.h"
#include "core/io/tables/text/plain_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/io/tables/text/plain_lines_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Text is taken in stretches, which start short since an odd line wastes the rest of its stretch.
constexpr size_t kShortestStretch = 64;

const uint8_t* Unsigned(const char* text) { return reinterpret_cast<const uint8_t*>(text); }

// Finds the cells that end in `stretch`, which follow those that `cells` held.
void FindCells(std::string_view stretch, char separator, CellBatch& cells) {
  const hn::CappedTag<uint8_t, kShortestStretch> bytes;
  const auto space = hn::Set(bytes, ' ');
  cells.stops[0] = cells.stops[cells.count];
  size_t count = 0;
  for (const char* at = stretch.begin(); at < stretch.end(); at += hn::Lanes(bytes)) {
    const auto text = hn::LoadU(bytes, Unsigned(at));
    const auto stops = hn::Or(text == hn::Set(bytes, separator), text == hn::Set(bytes, '\n'));
    const auto padding = hn::And(text == space, hn::LoadU(bytes, Unsigned(at - 1)) == space);
    uint64_t bits = 0;
    hn::StoreMaskBits(bytes, hn::AndNot(padding, stops), reinterpret_cast<uint8_t*>(&bits));
    const char** next = &cells.stops[count + 1];
    count += hwy::PopCount(bits);
    // Whole groups spare a branch that could not be predicted.
    while (bits != 0) {
      HWY_UNROLL(8)
      for (size_t i = 0; i < CellBatch::kGroup; ++i, bits &= bits - 1)
        *next++ = at + std::countr_zero(bits);
    }
  }
  cells.count = count;
}

// For the cells that ReadDecimals() leaves, such as 1e-3.
bool ReadNumber(std::string_view text, char decimal_mark, double& number) {
  const fast_float::parse_options options(fast_float::chars_format::general, decimal_mark);
  return !text.empty() &&
         fast_float::from_chars_advanced(text.begin(), text.end(), number, options).ptr ==
             text.end() &&
         !IsIdentifier(text.substr(text.starts_with('-') ? 1 : 0), std::abs(number));
}

}  // namespace

std::optional<size_t> CountPlainLines(std::string_view text) {
  if (!text.ends_with('\n') || !MayStartNumber(text.front())) return std::nullopt;
  const hn::ScalableTag<uint8_t> bytes;
  const size_t width = hn::Lanes(bytes);
  size_t lines = 1;
  size_t at = 0;
  for (; at + width < text.size(); at += width) {
    const auto breaks = hn::LoadU(bytes, Unsigned(&text[at])) == hn::Set(bytes, '\n');
    const auto following = hn::LoadU(bytes, Unsigned(&text[at + 1])) - hn::Set(bytes, '-');
    if (!hn::AllFalse(bytes, hn::And(breaks, following > hn::Set(bytes, '9' - '-'))))
      return std::nullopt;
    lines += hn::CountTrue(bytes, breaks);
  }
  for (; at + 1 < text.size(); ++at) {
    if (text[at] != '\n') continue;
    if (!MayStartNumber(text[at + 1])) return std::nullopt;
    ++lines;
  }
  return lines;
}

HWY_FLATTEN void TakePlainLines(std::string_view text, Dialect dialect,
                                std::span<double* const> columns, size_t& position, size_t& row) {
  if (position < kDecimalMargin || dialect.separator == dialect.decimal_mark) return;
  const size_t limit = text.size() - kDecimalMargin;
  CellBatch cells;
  cells.stops[0] = text.data() + position - 1;
  size_t column = 0;
  for (size_t at = position, length = kShortestStretch; at + kShortestStretch <= limit;
       at += length) {
    length = std::min({2 * length, CellBatch::kMost, std::bit_floor(limit - at)});
    FindCells(text.substr(at, length), dialect.separator, cells);
    steelyard::ReadDecimals(dialect.decimal_mark, cells);
    for (size_t i = 0; i < cells.count; ++i) {
      double number = cells.numbers[i];
      if (HWY_UNLIKELY(std::isnan(number)) &&
          !ReadNumber(cells.Text(i), dialect.decimal_mark, number)) {
        return;
      }
      columns[column++][row] = number;
      const char* stop = cells.stops[i + 1];
      if ((*stop == '\n') != (column == columns.size())) return;
      if (*stop != '\n') continue;
      column = 0;
      ++row;
      position = stop + 1 - text.data();
    }
  }
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(CountPlainLines);
HWY_EXPORT(TakePlainLines);

std::optional<size_t> CountPlainLines(std::string_view text) {
  return HWY_DYNAMIC_DISPATCH(CountPlainLines)(text);
}
void TakePlainLines(std::string_view text, Dialect dialect, std::span<double* const> columns,
                    size_t& position, size_t& row) {
  HWY_DYNAMIC_DISPATCH(TakePlainLines)(text, dialect, columns, position, row);
}

}  // namespace steelyard
#endif
