// Whether rows follow the distributions that their log-density is made of.
#pragma once

#include <string>
#include <vector>

#include "core/model/term.h"

namespace steelyard {

absl::StatusOr<std::vector<Finding>> CheckRows(const TermScope& scope,
                                               const std::string& log_density, const KeptRows& data,
                                               const CheckContext& context);

// The columns that those distributions are of.
absl::StatusOr<std::vector<size_t>> MeasuredColumnsOfRows(const TermScope& scope,
                                                          const std::string& log_density,
                                                          const KeptRows& data,
                                                          std::span<const double> point);

// The residuals of each such distribution. One that is not normal gives its normal scores.
absl::StatusOr<Figure> DrawRows(const TermScope& scope, const std::string& log_density,
                                const KeptRows& data, std::span<const double> point);

}  // namespace steelyard
