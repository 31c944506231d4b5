#include "core/io/tables/column_names.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "core/base/text.h"

namespace steelyard {

std::vector<std::string> DistinctNames(std::vector<std::string> names) {
  std::map<std::string, size_t> uses;
  for (const std::string& name : names) ++uses[name];
  std::map<std::string, size_t> numbered;
  for (size_t i = 0; i < names.size(); ++i) {
    std::string& name = names[i];
    if (!name.empty() && uses[name] == 1) continue;
    name = name.empty() ? Cat("column_", i + 1) : Cat(name, "_", ++numbered[name]);
    while (!uses.emplace(name, 1).second) name += '_';
  }
  return names;
}

absl::StatusOr<std::vector<size_t>> MatchColumns(std::string_view file,
                                                 std::span<const std::string> names,
                                                 std::string_view first_file,
                                                 std::span<const std::string> first_names) {
  std::map<std::string_view, size_t> unmatched;
  for (size_t i = 0; i < first_names.size(); ++i) unmatched[first_names[i]] = i;
  std::vector<size_t> places;
  for (const std::string& name : names) {
    const auto match = unmatched.extract(name);
    if (match.empty()) {
      return BadInput(file, ": has a column ", Quoted(name), " that ", first_file, " lacks",
                      Suggestion(name, first_names));
    }
    places.push_back(match.mapped());
  }
  if (!unmatched.empty()) {
    return BadInput(file, ": lacks the column ", Quoted(unmatched.begin()->first), " of ",
                    first_file);
  }
  return places;
}

std::string EncodeChainName(std::string_view name) {
  std::string encoded;
  for (const char c : name) {
    const bool starts_formula = encoded.empty() && absl::StrContains("=+-@'", c);
    if (starts_formula || absl::ascii_iscntrl(c) || absl::StrContains("%.,;|\"#`*? ", c)) {
      absl::StrAppendFormat(&encoded, "%%%02X", c);
    } else {
      encoded += c;
    }
  }
  return encoded;
}

std::string DecodeChainName(std::string_view name) {
  std::string decoded;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool escape = name[i] == '%' && i + 2 < name.size() && name[i + 1] < '8' &&
                        absl::ascii_isdigit(name[i + 1]) && absl::ascii_isxdigit(name[i + 2]);
    decoded += escape ? absl::HexStringToBytes(ToAbsl(name.substr(i + 1, 2)))[0] : name[i];
    if (escape) i += 2;
  }
  return decoded;
}

}  // namespace steelyard
