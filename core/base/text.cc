#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_format.h"
#include "core/base/spelling.h"
#include "core/base/status.h"

namespace steelyard {
namespace {

constexpr size_t kLongestQuote = 80;

}  // namespace

std::string Suggestion(std::string_view name, std::span<const std::string> known) {
  const std::string* nearest = Nearest(name, known);
  if (nearest == nullptr || !IsClose(name, *nearest)) {
    const auto longer = std::ranges::find_if(
        known, [&](const std::string& other) { return IsAbbreviation(name, other); });
    nearest = longer == known.end() ? nullptr : &*longer;
  }
  return nearest == nullptr ? "" : Cat("; did you mean ", Quoted(*nearest), "?");
}

std::string Quoted(std::string_view text) {
  if (text.size() <= kLongestQuote) return Cat("'", text, "'");
  size_t end = kLongestQuote;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Keep UTF-8 characters whole.
  return Cat("'", text.substr(0, end), "...'");
}

std::string FormatNumber(double value) {
  std::array<char, 32> text{};
  // Left to itself, to_chars writes 100000 as 1e+05.
  const bool whole = value == std::trunc(value) && std::abs(value) < 1e15;
  return {text.data(),
          whole ? std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed).ptr
                : std::to_chars(text.begin(), text.end(), value).ptr};
}

std::string FormatBytes(double bytes) {
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (bytes < 999.5) return absl::StrFormat("%.3g %s", bytes, unit);
    bytes /= 1000;
  }
  return absl::StrFormat("%.3g TB", bytes);
}

}  // namespace steelyard
