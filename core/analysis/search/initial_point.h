// Initial points for a sampler or an optimiser.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/analysis/posterior.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/infer/metric.h"

namespace steelyard {

// How many parameters have a `start`.
size_t CountStarts(const Model& model);

// A draw from the prior. A parameter without a proper one lies about the origin.
std::vector<double> DrawFromPrior(const Posterior& posterior, Random& random);

// A first idea of each coordinate's scale: 1, unless its value is of quite another size.
Metric InitialScales(const Posterior& posterior, std::span<const double> position);

// As in "a = 1, b = 2", for a point in the user's parameters.
std::string DescribePoint(const Model& model, std::span<const double> point);

// The best of a few draws from the prior, with its gradient. If `use_starts`, parameters that have
// a `start` take it. Fails, naming the cause, if the posterior vanishes at hundreds of draws.
absl::StatusOr<Point> InitialPoint(const Posterior& posterior, bool use_starts, Random& random,
                                   const Execution& execution);

}  // namespace steelyard
