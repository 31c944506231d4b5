// The best fit, with Laplace errors.
#pragma once

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/model/model.h"
#include "steelyard/v1/analysis.pb.h"

namespace steelyard {

// What keeps the Laplace errors from being used is of no concern to a caller who finds its own.
enum class LaplaceRemarks : bool { kOmitted, kIncluded };

// Searches the prior and keeps the highest peak. A search that does not converge is no
// error: the result says so, and is not `ok`. A bank is audited on draws from the Laplace
// approximation.
absl::StatusOr<v1::Optimum> Optimize(const Model& model, const v1::OptimizeOptions& options,
                                     const Execution& execution = {},
                                     LaplaceRemarks remarks = LaplaceRemarks::kIncluded);

}  // namespace steelyard
