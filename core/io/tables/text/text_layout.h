// Finds, from the top of a text table, its separator, its header and where its rows begin.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/io/tables/cell_rules.h"
#include "core/io/tables/reading.h"
#include "core/io/tables/text/records.h"

namespace steelyard {

struct TextLayout {
  Dialect dialect;
  // One for each cell of a row. Empty where the header gives none.
  std::vector<std::string> names = {};
  // The header as written: files that were joined end to end repeat it.
  std::string_view header = {};
  // For each cell of a row, whether the format declares it text. Empty if it declares nothing.
  std::vector<bool> declared_text = {};
  // The file leaves numbers unquoted, so that a quoted one is text.
  bool quotes_mark_text = false;
  // Each mask's indices refer to the cells of a row, not to the table's columns.
  std::vector<Mask> masks = {};
  // SNANA's form, in which every line starts with a key such as `SN:`.
  bool keyed = false;
  // The key of its rows, if it is none of the usual ones.
  std::string_view row_key = {};
  // The text after the header, and the line where it starts.
  std::string_view body = {};
  size_t first_line = 1;
  // Holds the body, if that had to be written anew.
  std::shared_ptr<const std::string> storage = nullptr;
};

// The format's `names`, if there are any, stand in for the header. Errors start with `file`.
absl::StatusOr<TextLayout> FindLayout(std::string_view file, std::string_view text,
                                      const Reading& reading);

}  // namespace steelyard
