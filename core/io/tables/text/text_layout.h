// Finds, from the top of a text table, its separator, its header and where its rows begin.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/io/tables/text/records.h"

namespace steelyard {

struct TextLayout {
  Dialect dialect;
  // One for each cell of a row. Empty where the header gives none.
  std::vector<std::string> names = {};
  // The header as written: files that were joined end to end repeat it.
  std::string_view header = {};
  // SNANA's form, in which every line starts with a key such as `SN:`.
  bool keyed = false;
  // The text after the header, and the line where it starts.
  std::string_view body = {};
  size_t first_line = 1;
};

// `names`, if there are any, stand in for the header. Errors start with `file`.
absl::StatusOr<TextLayout> FindLayout(std::string_view file, std::string_view text,
                                      std::span<const std::string> names, size_t most_columns);

}  // namespace steelyard
