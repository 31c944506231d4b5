// IPAC's tables, and the byte-by-byte ones of the CDS and the AAS journals (MRT). Their headers
// give each column's place in a line. The rows are written anew with tabs, a line for a line, so
// that the one reader of separated text serves them too.
#pragma once

#include <optional>
#include <string_view>

#include "core/base/status.h"
#include "core/io/tables/text/text_layout.h"

namespace steelyard {

// Nothing if the text is in neither format. Errors start with `file`.
absl::StatusOr<std::optional<TextLayout>> FindFixedWidthLayout(std::string_view file,
                                                               std::string_view text,
                                                               const TableLimits& limits);

}  // namespace steelyard
