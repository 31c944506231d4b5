// SNANA's tables: FITRES, HOSTLIB and their kin. Each line starts with a key, and VARNAMES names
// the columns.
#pragma once

#include <optional>
#include <string_view>

#include "core/base/status.h"
#include "core/io/tables/text/text_layout.h"

namespace steelyard {

std::optional<TextLayout> FindSnanaLayout(std::string_view text, const Reading& reading);

// The cells after a row's key, or nothing for a line that holds a setting.
absl::StatusOr<std::optional<std::string_view>> SnanaRow(std::string_view line,
                                                         const TextLayout& layout, Edition edition);

}  // namespace steelyard
