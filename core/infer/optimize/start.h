// Where a chain begins.
//
// Several guesses are each improved by a climb, and the places reached are weighed by the
// probability that they hold, not by their height: the highest point of a hierarchical model is
// the neck of its funnel. Where several modes hold comparable probability, chains take them in
// turn, so that the diagnostics see them disagree.
#pragma once

#include <cstddef>
#include <optional>

#include "absl/functional/function_ref.h"
#include "core/base/random.h"
#include "core/infer/density.h"
#include "core/infer/optimize/normal_approximation.h"

namespace steelyard {

struct StartOptions {
  // Climbs go on until there have been this many and two of them agree,
  int least_climbs = 4;
  // or until there have been this many.
  int most_climbs = 8;
  size_t chain = 0;
};

// Gives a possible point with its gradient, or an impossible one if it can find none.
using Guesser = absl::FunctionRef<Point()>;

// Nothing if the first guess is impossible.
std::optional<NormalApproximation> FindBasin(const LogDensity& density, Guesser guess,
                                             const StartOptions& options, Random& random,
                                             const Execution& execution);

}  // namespace steelyard
