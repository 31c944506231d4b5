// Initial points for a sampler or an optimiser.
#pragma once

#include <cstddef>

#include "core/analysis/posterior.h"
#include "core/base/random.h"
#include "core/base/status.h"

namespace steelyard {

// How many parameters have a `start`.
size_t CountStarts(const Model& model);

// The best of a few draws from the prior, with its gradient. If `use_starts`, parameters that have
// a `start` take it. Fails, naming the cause, if the posterior vanishes at hundreds of draws.
absl::StatusOr<Point> InitialPoint(const Posterior& posterior, bool use_starts, Random& random,
                                   const Execution& execution);

}  // namespace steelyard
