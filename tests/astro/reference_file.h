#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "tests/support/paths.h"

namespace steelyard::testing {

// The rows of a shared CSV file of numbers, less its header.
inline std::vector<std::vector<double>> ReferenceRows(const std::string& path) {
  const std::vector<std::string> lines =
      absl::StrSplit(ReadFile(SharedPath(path)), '\n', absl::SkipWhitespace());
  std::vector<std::vector<double>> rows(lines.size() - 1);
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const absl::string_view cell : absl::StrSplit(lines[i + 1], ','))
      rows[i].push_back(std::stod(std::string(cell)));
  }
  return rows;
}

}  // namespace steelyard::testing
