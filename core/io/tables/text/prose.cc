#include "core/io/tables/text/prose.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"

namespace steelyard {
namespace {

// These words mark prose. "a" and "as" are left out, since they may name columns.
constexpr auto kJoiningWords = std::to_array<std::string_view>(
    {"the", "of", "and", "for", "from", "with", "is", "are", "was", "were", "this", "that", "these",
     "in", "by", "to", "at", "on"});
constexpr auto kHeaderKeys =
    std::to_array<std::string_view>({"columns:", "column:", "cols:", "fields:", "names:", "header:",
                                     "format:", "variables:", "varnames:"});
// A title's words in lower case come to at least this many letters, as in "Monthly mean CO2
// readings". Those of a header such as "Time flux error" do not.
constexpr size_t kLettersOfTitle = 12;

std::vector<std::string> WordsOf(std::string_view line) {
  return absl::StrSplit(ToAbsl(line), ' ', absl::SkipEmpty());
}

bool IsLowerCase(std::string_view word) { return std::ranges::all_of(word, absl::ascii_islower); }

bool IsJoiningWord(std::string_view word) { return std::ranges::count(kJoiningWords, word) > 0; }

bool IsCapitalized(std::string_view word) {
  return word.size() > 1 && absl::ascii_isupper(word[0]) && IsLowerCase(word.substr(1));
}

// Names that are set apart by more than single spaces were laid out as a table.
bool IsLaidOut(std::string_view line) {
  const size_t comma = line.find(',');
  return line.find_first_of("\t|") != line.npos || line.find("   ") != line.npos ||
         (comma < line.size() - 1 && line[comma + 1] != ' ');
}

bool EndsSentence(std::string_view line) { return line.find_last_of(".!?:") == line.size() - 1; }

}  // namespace

bool IsSentence(std::string_view line) {
  const std::vector<std::string> words = WordsOf(line);
  if (words.size() < 2 || IsLaidOut(line) || !IsCapitalized(words[0])) return false;
  // "Time flux err." ends in an abbreviation.
  constexpr size_t kLongestAbbreviation = 4;
  return (EndsSentence(line) && words.back().size() > kLongestAbbreviation) ||
         std::ranges::any_of(words, IsJoiningWord);
}

bool MayBeProse(std::string_view line) {
  const std::vector<std::string> words = WordsOf(line);
  if (words.empty() || IsLaidOut(line)) return false;
  if (EndsSentence(line) || std::ranges::any_of(words, IsJoiningWord)) return true;
  size_t letters = 0;
  for (const std::string& word : words) letters += IsLowerCase(word) ? word.size() : 0;
  return IsCapitalized(words[0]) && letters >= kLettersOfTitle && line.find('_') == line.npos;
}

bool IsSetting(std::string_view line) {
  const std::vector<std::string> words = WordsOf(line);
  if (words.empty() || std::ranges::count(kHeaderKeys, absl::AsciiStrToLower(words[0])) > 0) {
    return false;
  }
  return line.find('=') != line.npos ||
         std::ranges::any_of(words, [](const std::string& word) { return word.ends_with(':'); });
}

}  // namespace steelyard
