// FITS binary tables, through CFITSIO.
#pragma once

#include <string_view>

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/tables/read_table.h"

namespace steelyard {

bool IsFits(std::string_view bytes);

// The file's first binary table, scaled by TSCAL and TZERO, with NaN for TNULL. A column of arrays
// becomes name_1, name_2 and so on. Bits, complex numbers and arrays of varying length are left
// out.
absl::StatusOr<Table> ReadFits(std::string_view bytes, const TableLimits& limits);

}  // namespace steelyard
