#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "core/base/status.h"

namespace steelyard {
namespace {

constexpr size_t kLongestQuote = 80;

// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
size_t EditDistance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string Suggestion(std::string_view name, std::span<const std::string> known) {
  if (name.size() > kLongestQuote) return "";
  const std::string* nearest = nullptr;
  size_t least = name.size() / 2 + 2;
  for (const std::string& candidate : known) {
    if (candidate.size() >= name.size() + least) continue;
    const size_t distance = EditDistance(name, candidate);
    if (distance < least && distance < std::max(name.size(), candidate.size())) {
      least = distance;
      nearest = &candidate;
    }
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
