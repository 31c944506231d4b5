// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <string_view>

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/tables/reading.h"

namespace steelyard {

bool IsNpy(std::string_view bytes);

// A plain array of one or two dimensions, whose columns come back unnamed, or a structured array
// of one. A field that is itself an array becomes the columns name_1, name_2 and so on. Dates and
// times become ISO text.
absl::StatusOr<Table> ReadNpy(std::string_view bytes, const Reading& reading);

}  // namespace steelyard
