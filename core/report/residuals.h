// A term's residuals, as assets/series.js draws them.
#pragma once

#include "core/model/figure.h"
#include "core/report/page.h"

namespace steelyard {

// The data and the model along the column that orders the model best, and the mean residuals
// against each column.
Json DescribeResiduals(const Residuals& residuals);

// The columns `x`, `y` and `sd` of the data along one column. Null if the term does not read that
// column.
Json DescribeDataAlong(const Residuals& residuals, const std::string& column);

}  // namespace steelyard
