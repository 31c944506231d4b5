#pragma once

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/model/model.h"
#include "server/system/budget.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

// Checks a batch and evaluates it. Each point's result is the same bits in any batch.
absl::StatusOr<v1::EvaluateResponse> EvaluateBatch(const Model& model,
                                                   const v1::EvaluateRequest& request,
                                                   Budget& budget, const Execution& execution);

// Reserves memory for as many evaluations at once as fit, from 1 to `wanted`, and returns how many.
absl::StatusOr<size_t> ReserveEvaluations(const Model& model, size_t wanted, Reservation& memory);

}  // namespace steelyard::server
