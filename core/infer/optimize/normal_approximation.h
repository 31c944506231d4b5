// Normal approximations to a density about one place, and the probability that they hold.
#pragma once

#include "core/base/random.h"
#include "core/infer/density.h"
#include "core/infer/metric.h"

namespace steelyard {

struct NormalApproximation {
  Point centre = {};
  Metric metric = {};
  // Up to a constant, an estimated lower bound on the log of the probability nearby.
  double elbo = -kInfinity;
};

// Narrows the metric for as long as that fits the density better. Approximations fitted with
// the same `random` share their draws, and so differ by no chance.
NormalApproximation FitWidth(const LogDensity& density, const Point& centre, Metric metric,
                             const Random& random, const Execution& execution);

// Improves a diagonal approximation, by maximising the density's average over its width. That
// cannot run down the neck of a funnel, as maximising the density itself does.
NormalApproximation FitMeanField(const LogDensity& density, const Point& start,
                                 const Random& random, const Execution& execution);

// A draw from the approximation, moved towards its centre if the density is far lower than it
// expects.
Point DrawInitialPoint(const LogDensity& density, const NormalApproximation& normal, Random& random,
                       const Execution& execution);

}  // namespace steelyard
