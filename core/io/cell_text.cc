#include "core/io/cell_text.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "core/base/numbers.h"
#include "core/base/status.h"

namespace steelyard {
namespace {

// How much of `text` is a number in C's form.
size_t ParsePrefix(std::string_view text, char decimal_mark, double& value) {
  const fast_float::parse_options options(fast_float::chars_format::general, decimal_mark);
  return fast_float::from_chars_advanced(text.begin(), text.end(), value, options).ptr -
         text.begin();
}

// The length of the character that starts `bytes`, or 0 if it is not UTF-8.
size_t CharacterLength(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;
  uint32_t code = lead & (0x7F >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<uint32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < kLeast[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

// Apostrophes are passed over, so that text which only looks guarded comes back unchanged.
bool ReadsAsFormula(std::string_view text) {
  const size_t first = text.find_first_not_of("' ");
  return first != std::string_view::npos &&
         std::string_view("=+-@\t\r\n").find(text[first]) != std::string_view::npos;
}

}  // namespace

std::optional<double> SpelledNumber(std::string_view text, char decimal_mark) {
  constexpr std::string_view kMinusSign = "\u2212";
  const bool negative = text.starts_with(kMinusSign);
  if (negative || text.starts_with('+')) {
    text.remove_prefix(negative ? kMinusSign.size() : 1);
    if (text.starts_with('-')) return std::nullopt;
  }
  double value = 0;
  const size_t used = ParsePrefix(text, decimal_mark, value);
  if (used == 0) return std::nullopt;
  if (used < text.size()) {
    // A name such as 03D1 has neither a decimal mark nor a signed exponent.
    const bool fortran = absl::ascii_tolower(text[used]) == 'd' &&
                         (text.find(decimal_mark) < used ||
                          text.find_first_of("+-", used) != std::string_view::npos);
    if (!fortran) return std::nullopt;
    std::string respelled(text);
    respelled[used] = 'e';
    if (ParsePrefix(respelled, decimal_mark, value) < text.size()) return std::nullopt;
  }
  return negative ? -value : value;
}

bool IsMissingMark(std::string_view text) {
  constexpr std::array<std::string_view, 9> kMarks = {"",     "NA",   "N/A",  "n/a", "#N/A",
                                                      "NULL", "null", "None", "--"};
  return std::ranges::find(kMarks, text) != kMarks.end();
}

double NumberOfWord(std::string_view text) {
  if (absl::EqualsIgnoreCase(ToAbsl(text), "true")) return 1;
  return absl::EqualsIgnoreCase(ToAbsl(text), "false") ? 0 : kNaN;
}

std::string ValidUtf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const size_t length = CharacterLength(bytes);
    if (length == 0) absl::StrAppendFormat(&text, "\\x%02x", static_cast<uint8_t>(bytes[0]));
    text += bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string GuardFormula(std::string_view text) {
  return Cat(ReadsAsFormula(text) ? "'" : "", text);
}

std::string_view UnguardFormula(std::string_view text) {
  return text.starts_with('\'') && ReadsAsFormula(text) ? text.substr(1) : text;
}

}  // namespace steelyard
