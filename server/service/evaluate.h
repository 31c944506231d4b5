#pragma once

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/model/model.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

// Checks a batch and evaluates it. Each point's result is the same bits in any batch. It takes
// no more points at once than leave room in a `budget` of that many bytes.
absl::StatusOr<v1::EvaluateResponse> EvaluateBatch(const Model& model,
                                                   const v1::EvaluateRequest& request,
                                                   size_t budget, const Execution& execution);

}  // namespace steelyard::server
