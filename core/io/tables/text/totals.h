#pragma once

#include "core/base/status.h"
#include "core/base/table.h"

namespace steelyard {

// A spreadsheet's last row of totals would be fitted as if it were data. This refuses a file whose
// last row has a word such as Total, and in some column the sum or mean of the rows above.
absl::Status RefuseTotals(const Table& table);

}  // namespace steelyard
