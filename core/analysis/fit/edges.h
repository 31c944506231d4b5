// Draws that press against an edge, so that the edge shapes the answer and not the data. Each
// function gives a caution, or nothing if there is no cause for one.
#pragma once

#include <cstdint>
#include <string>

#include "core/analysis/posterior.h"
#include "core/analysis/summary.h"

namespace steelyard {

// A bound of a prior, with the likelihood's peak far beyond it.
std::string DescribePressedBounds(const Model& model, const DrawTable& draws,
                                  const v1::FitSummary& summary, const Execution& execution);

// Points that the prior allows, but where the likelihood vanishes or cannot be computed.
std::string DescribeUndefinedEdge(const Posterior& posterior, const DrawTable& draws, uint64_t seed,
                                  const Execution& execution);

}  // namespace steelyard
