// Reads text tables in three passes over blocks of lines, each in parallel. The first counts the
// rows, so that the second can parse numbers straight into their place. The third runs only if
// some column holds text or identifiers, and collects its labels.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/tables/reading.h"

namespace steelyard {

struct TextFile {
  std::string name;
  std::string_view text;
};

absl::StatusOr<Table> ReadTextTable(std::span<const TextFile> files, const Reading& reading);

}  // namespace steelyard
