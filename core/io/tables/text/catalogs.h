// The text formats that declare their columns: Astropy's ECSV, VizieR's separated values, RDB,
// IPAC, and the byte-by-byte tables of the CDS and the AAS journals. Nothing in them is guessed.
#pragma once

#include <optional>
#include <string_view>

#include "core/base/status.h"
#include "core/io/tables/text/text_layout.h"

namespace steelyard {

// Nothing if the text is in none of these formats. Errors start with `file`.
absl::StatusOr<std::optional<TextLayout>> FindCatalogLayout(std::string_view file,
                                                            std::string_view text,
                                                            const TableLimits& limits);

}  // namespace steelyard
