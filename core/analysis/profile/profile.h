// The profile likelihood: the best fit at each value of one or two parameters.
#pragma once

#include <cstddef>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "core/model/model.h"
#include "steelyard/v1/profile.pb.h"

namespace steelyard {

// The grid's points are limited because each one takes a fit.
inline constexpr size_t kMostProfilePoints = 100'000;

struct ProfileResult {
  v1::Profile profile;
  // A row for each point of the grid: the profiled parameters, `delta_chi2`, and the best values
  // of the other parameters.
  Table path;
};

// Searches for the best fit as Optimize does, and walks outwards from it, each fit starting from
// its neighbour's. The ends of the intervals are roots, so they do not depend on the grid.
absl::StatusOr<ProfileResult> ProfileLikelihood(const Model& model,
                                                const v1::ProfileOptions& options,
                                                const Execution& execution = {});

}  // namespace steelyard
