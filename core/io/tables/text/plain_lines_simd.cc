#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/io/tables/cell_rules.h"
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

// A number is looked at through a window of this many bytes, on either side of its ends.
constexpr int kWindow = 32;

const uint8_t* Unsigned(const char* text) { return reinterpret_cast<const uint8_t*>(text); }

#if HWY_MAX_BYTES >= 32 && !HWY_HAVE_SCALABLE

constexpr hn::FixedTag<uint8_t, kWindow> kBytes;
using Bytes = hn::Vec<decltype(kBytes)>;

HWY_INLINE uint64_t BitsOf(hn::Mask<decltype(kBytes)> mask) {
  uint32_t bits = 0;
  hn::StoreMaskBits(kBytes, mask, reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

// All ones in the last `count` bytes.
HWY_INLINE Bytes Last(int count) {
  static constexpr auto kRamp = [] {
    std::array<uint8_t, size_t{2} * kWindow> ramp{};
    std::fill(ramp.begin() + kWindow, ramp.end(), 0xFF);
    return ramp;
  }();
  return hn::LoadU(kBytes, &kRamp[count]);
}

// Joins each two neighbouring digits to the base kBase into one that is twice as wide.
template <typename Wider, int kBase, typename Digits>
HWY_INLINE auto JoinPairs(Digits digits) {
  constexpr int kHalf = 4 * sizeof(Wider);
  const hn::Repartition<Wider, decltype(kBytes)> wider;
  const auto pairs = hn::BitCast(wider, digits);
  return hn::ShiftRight<kHalf>(pairs * hn::Set(wider, (Wider{kBase} << kHalf) + 1));
}

// 10^-n is at least `mantissa` times 2^`exponent`, and less than that with 1 added to the mantissa.
struct Reciprocal {
  uint64_t mantissa;
  int exponent;
};

// By long division, bit after bit, of 1 by 5^n.
constexpr auto kReciprocals = [] {
  std::array<Reciprocal, kWindow> table{};
  __uint128_t divisor = 1;
  for (int n = 0; n < kWindow; ++n, divisor *= 5) {
    Reciprocal& entry = table[n] = {.mantissa = 0, .exponent = 1 - n};
    for (__uint128_t rest = 1; entry.mantissa >> 63 == 0; rest *= 2, --entry.exponent) {
      entry.mantissa = entry.mantissa << 1 | (rest >= divisor ? 1 : 0);
      if (rest >= divisor) rest -= divisor;
    }
  }
  return table;
}();

// Each of these is exact, up to the most decimals that a short number can have.
constexpr auto kPowersOfTen = [] {
  std::array<double, std::numeric_limits<double>::digits10 + 1> powers = {1};
  for (size_t n = 1; n < powers.size(); ++n) powers[n] = 10 * powers[n - 1];
  return powers;
}();

// The double nearest to whole / 10^decimals, by the first step of Eisel and Lemire's method.
// Returns false, about once in 400 times, where the product's 63 bits cannot tell.
HWY_INLINE bool ScaleDown(uint64_t whole, int decimals, double& value) {
  const Reciprocal reciprocal = kReciprocals[decimals];
  const int shift = std::countl_zero(whole | 1);
  // The true product is at least this, and less than this plus 2.
  const auto low = static_cast<int64_t>(__uint128_t{whole << shift} * reciprocal.mantissa >> 65);
  constexpr int kExponentBias = 1023;
  const uint64_t exponent = kExponentBias + 65 + reciprocal.exponent - shift;
  value = static_cast<double>(low) * std::bit_cast<double>(exponent << 52);
  return low < INT64_MAX - 2 && static_cast<double>(low) == static_cast<double>(low + 2);
}

// Reads a number such as -12.345, of at most 19 digits beyond its leading zeros, with no branch on
// its sign or length. Returns its end, or null for anything else or for a possible identifier.
HWY_INLINE const char* TakeDecimal(const char* start, char decimal_mark, double& value) {
  const Bytes zero = hn::Set(kBytes, '0');
  const Bytes head = hn::LoadU(kBytes, Unsigned(start));
  const uint64_t minus = *start == '-' ? 1 : 0;
  const uint64_t stops = ~(BitsOf(head - zero < hn::Set(kBytes, 10)) | minus);
  const uint64_t mark = stops & -stops & BitsOf(head == hn::Set(kBytes, decimal_mark));
  const int length = std::countr_zero(stops ^ mark);
  const int marks = mark != 0 ? 1 : 0;
  const int digits = length - marks - static_cast<int>(minus);
  const int decimals = length - std::countr_zero(stops) - marks;
  const char* const end = start + length;
  if (digits == 0 || length == kWindow || (*end | ' ') == 'e') return nullptr;
  constexpr int kExactDigits = std::numeric_limits<double>::digits10;
  if (mark == 0 && digits > 1 && (digits > kExactDigits || start[minus] == '0')) return nullptr;

  // The digits before the mark move up into its place.
  const Bytes after_mark = Last(mark != 0 ? decimals : kWindow);
  const Bytes closed_up =
      hn::Or(hn::And(after_mark, hn::LoadU(kBytes, Unsigned(end - kWindow))),
             hn::AndNot(after_mark, hn::LoadU(kBytes, Unsigned(end - kWindow - 1))));
  const auto fours =
      JoinPairs<uint32_t, 100>(JoinPairs<uint16_t, 10>(hn::And(closed_up - zero, Last(digits))));
  const hn::Repartition<uint64_t, decltype(kBytes)> words;
  std::array<uint64_t, 4> eights;
  hn::StoreU(hn::MulEven(fours, hn::Set(hn::DFromV<decltype(fours)>(), 10'000)) +
                 hn::ShiftRight<32>(hn::BitCast(words, fours)),
             words, eights.data());
  if (eights[0] != 0 || eights[1] >= 1000) return nullptr;
  const uint64_t whole = (eights[1] * 100'000'000 + eights[2]) * 100'000'000 + eights[3];

  double size = 0;
  if (digits <= kExactDigits) {
    // Both are exact, so the quotient is rounded once.
    size = static_cast<int64_t>(whole) / kPowersOfTen[decimals];
  } else if (!ScaleDown(whole, decimals, size)) {
    return nullptr;
  }
  value = std::bit_cast<double>(std::bit_cast<uint64_t>(size) | minus << 63);
  return end;
}

#else

const char* TakeDecimal(const char*, char, double&) { return nullptr; }

#endif

// Returns the start of the next line, or null. No number is taken that starts at `limit` or later.
HWY_INLINE const char* TakeLine(const char* next, const char* limit, Dialect dialect,
                                std::span<double* const> columns, size_t row) {
  for (size_t i = 0; next < limit; ++i) {
    double& value = columns[i][row];
    const char* end = TakeDecimal(next, dialect.decimal_mark, value);
    if (HWY_UNLIKELY(end == nullptr)) {
      const fast_float::parse_options options(fast_float::chars_format::general,
                                              dialect.decimal_mark);
      end = fast_float::from_chars_advanced(next, limit, value, options).ptr;
      if (end == next || end == limit) return nullptr;
      if (IsIdentifier({next + (*next == '-' ? 1 : 0), end}, std::abs(value))) return nullptr;
    }
    if (i + 1 == columns.size()) {
      if (*end == '\r') ++end;
      return *end == '\n' ? end + 1 : nullptr;
    }
    if (*end != dialect.separator) return nullptr;
    for (next = end + 1; HWY_UNLIKELY(*next == ' ') && next < limit;) ++next;
  }
  return nullptr;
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
  constexpr size_t kMargin = kWindow + 1;
  if (position < kMargin || text.size() < kMargin || dialect.separator == dialect.decimal_mark)
    return;
  const char* next = text.data() + position;
  size_t next_row = row;
  while (const char* after = TakeLine(next, text.end() - kMargin, dialect, columns, next_row)) {
    next = after;
    ++next_row;
  }
  position = next - text.data();
  row = next_row;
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
