// Reads text tables in three passes over blocks of lines, each in parallel. The first counts the
// rows, so that the second can parse numbers straight into their place. The third runs only if
// some column holds text, and collects its labels.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/tables/read_table.h"

namespace steelyard {

struct TextFile {
  std::string name;
  std::string_view text;
};

// `names`, if there are any, stand in for each file's header.
absl::StatusOr<Table> ReadTextTable(std::span<const TextFile> files,
                                    std::span<const std::string> names, const Execution& execution,
                                    const TableLimits& limits);

}  // namespace steelyard
