#include "core/base/spelling.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"

namespace steelyard {
namespace {

// Only so much of a word is compared, since the work grows as its square.
constexpr size_t kLongestCompared = 80;
constexpr size_t kLettersPerSlip = 4;
constexpr size_t kShortestAbbreviation = 4;

// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
size_t EditDistance(std::string_view a, std::string_view b) {
  a = a.substr(0, kLongestCompared);
  b = b.substr(0, kLongestCompared);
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

const std::string* Nearest(std::string_view word, std::span<const std::string> known) {
  const std::string* nearest = nullptr;
  size_t least = std::numeric_limits<size_t>::max();
  for (const std::string& other : known) {
    // It takes an edit for each letter that the lengths differ by.
    if (other.empty() ||
        std::max(word.size(), other.size()) - std::min(word.size(), other.size()) >= least)
      continue;
    if (const size_t distance = EditDistance(word, other); distance < least) {
      least = distance;
      nearest = &other;
    }
  }
  return nearest;
}

bool IsClose(std::string_view word, std::string_view other) {
  const size_t longer = std::max(word.size(), other.size());
  const size_t distance = EditDistance(word, other);
  return longer <= kLongestCompared && distance < longer &&
         distance <= std::max<size_t>(1, longer / kLettersPerSlip);
}

bool IsAbbreviation(std::string_view word, std::string_view other) {
  return word.size() >= kShortestAbbreviation && word.size() <= kLongestCompared &&
         EditDistance(word, other.substr(0, word.size())) == 0;
}

}  // namespace steelyard
