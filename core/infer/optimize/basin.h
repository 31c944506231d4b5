// Normal approximations to a density about one place, and the probability that they hold.
#pragma once

#include "core/base/random.h"
#include "core/infer/density.h"
#include "core/infer/metric.h"

namespace steelyard {

struct Basin {
  Point centre = {};
  Metric metric = {};
  // Up to a constant, an estimate of a lower bound (the ELBO).
  double log_mass = -kInfinity;
};

// Narrows the metric for as long as that fits the density better. Basins that are weighed with
// the same `random` share their draws, and so differ by no chance.
Basin Weigh(const LogDensity& density, const Point& centre, Metric metric, const Random& random,
            const Execution& execution);

// Improves a basin with a diagonal metric, by climbing the density's average over its width. That
// cannot run down the neck of a funnel, as a climb of the density itself does.
Basin FitBasin(const LogDensity& density, const Point& start, const Random& random,
               const Execution& execution);

// A draw from the basin, moved towards its centre if the density is far lower than it expects.
Point DrawFromBasin(const LogDensity& density, const Basin& basin, Random& random,
                    const Execution& execution);

}  // namespace steelyard
