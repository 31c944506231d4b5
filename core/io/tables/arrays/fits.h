// FITS binary tables, through CFITSIO.
#pragma once

#include <string_view>

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/tables/reading.h"

namespace steelyard {

bool IsFits(std::string_view bytes);

// The binary table that `hdu` names, or else the first, scaled by TSCAL and TZERO, with NaN for
// TNULL and under Astropy's masks. A column of arrays becomes name_1, name_2 and so on. Bits,
// complex numbers and arrays of varying length are left out.
absl::StatusOr<Table> ReadFits(std::string_view bytes, const Reading& reading);

}  // namespace steelyard
