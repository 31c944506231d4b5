// Samplers' states, to and from their stored form. Reading checks every size against the model's.
#pragma once

#include <cstddef>

#include "core/analysis/fit/plan.h"
#include "core/base/status.h"
#include "core/infer/ensemble/ensemble.h"
#include "core/infer/nuts/nuts_chain.h"
#include "steelyard/v1/checkpoint.pb.h"

namespace steelyard {

v1::ChainCheckpoint ToCheckpoint(const NutsState& state);
v1::ChainCheckpoint ToCheckpoint(const EnsembleState& state);
v1::FitPlan::Component ToStored(const Component& component);
void SetJumps(const Mixture& proposal, v1::FitPlan& plan);

absl::StatusOr<v1::ChainCheckpoint> ParseCheckpoint(std::string_view bytes);
absl::StatusOr<Plan> ReadPlan(const v1::ChainCheckpoint& checkpoint, size_t parameters);
absl::StatusOr<NutsState> ReadNutsState(const v1::ChainCheckpoint& checkpoint, size_t parameters);
absl::StatusOr<EnsembleState> ReadEnsembleState(const v1::ChainCheckpoint& checkpoint,
                                                size_t parameters, size_t walkers);

v1::ChainCheckpoint::Moments ToStored(const RunningMoments& moments);
// Of at least one vector of this size.
absl::StatusOr<RunningMoments> ReadMoments(const v1::ChainCheckpoint::Moments& stored, size_t size);

}  // namespace steelyard
