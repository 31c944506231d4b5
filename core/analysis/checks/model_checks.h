// Whether a model describes its data: each term's own checks, the rows left out, and the bank
// audit.
#pragma once

#include <span>

#include "core/analysis/checks/bank_audit.h"
#include "core/model/model.h"
#include "steelyard/v1/analysis.pb.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

// The most draws that the checks can use. Most look at far fewer.
inline constexpr size_t kCheckDraws = kAuditDraws * kMostAuditRounds;

// Adds checks, cautions, problems and the audit to a result whose first entries are the parameters.
// `best` is the most probable point known. `draws` are of the posterior, and there may be none.
// Nothing here depends on a seed, so the verdict varies only as the draws do.
absl::Status CheckModel(const Model& model, std::span<const double> best, Draws draws,
                        const Execution& execution, v1::FitSummary& result);
absl::Status CheckModel(const Model& model, std::span<const double> best, Draws draws,
                        const Execution& execution, v1::Optimum& result);

}  // namespace steelyard
