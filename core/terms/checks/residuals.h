// Tests of residuals that are independent and standard normal if the model is right.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/model/finding.h"
#include "core/model/tables.h"

namespace steelyard {

struct ResidualSource {
  // What to call them, as in "the whitened residuals".
  std::string name;
  // One for each row, or none where they are undefined. Several threads may call it at once.
  std::function<std::vector<double>(std::span<const double> point)> at;
  const KeptRows& rows;
  // The columns of the table that the residuals must not depend on.
  std::vector<size_t> covariates;
};

struct ResidualFindings {
  // Chi-square.
  Finding size;
  // The gravest of an outlier, a shape that is not normal, and a trend along a covariate.
  Finding pattern;
};

ResidualFindings CheckResiduals(const ResidualSource& residuals, const CheckContext& context);

}  // namespace steelyard
