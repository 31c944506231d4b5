#pragma once

#include "core/model/parameters.h"
#include "core/model/tables.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {

// Reads a spec's parameters, making one for each level of a `by`. Adds them all to `scope`, and
// describes the free ones in `info`.
absl::StatusOr<Parameters> ReadParameters(const v1::ModelSpec& spec, TableLoader& tables,
                                          const ModelLimits& limits, const Execution& execution,
                                          Scope& scope, v1::ModelInfo& info);

}  // namespace steelyard
