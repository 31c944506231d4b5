// What the chains of a fit share: the modes that the search found, and how to move between them.
#pragma once

#include <span>
#include <vector>

#include "core/analysis/posterior.h"
#include "core/infer/modes/jumps.h"
#include "steelyard/v1/checkpoint.pb.h"

namespace steelyard {

// The geometry of a v1::FitPlan. The default is that of the first release, which made no plans.
struct Plan {
  Chart chart = {};
  // For each mode: a region, and if there are several, how NUTS moves there.
  Mixture regions = {};
  std::vector<ModalNuts::Tuning> tunings = {};
  std::vector<std::vector<double>> peaks = {};
  std::vector<Component> minor_peaks = {};
  Mixture jumps = {};
};

// Searches the prior. If several peaks may matter, it runs a short chain in each, and measures
// their shares by importance sampling.
absl::StatusOr<v1::FitPlan> PlanFit(const Model& model, uint64_t seed, const Execution& execution);

// Gives the minor peaks a small part of a proposal, so that their probability is measured too.
Mixture WithMinorPeaks(const Mixture& proposal, std::span<const Component> minor_peaks);

}  // namespace steelyard
