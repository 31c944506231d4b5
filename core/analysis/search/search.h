// The search of the prior for the peaks of a posterior.
//
// A round evaluates draws from the prior, scans each coordinate through the best peaks so far, and
// maximises from the most promising points of both. One round is all that a single peak gets.
// While rounds find new peaks, ever larger ones follow, up to the model's Effort.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/analysis/posterior.h"
#include "core/analysis/search/peaks.h"
#include "core/infer/counting_density.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

struct SearchOptions {
  uint64_t seed = 0;
  // If set, only this many maximisations are made, and nothing else.
  std::optional<int> starts = {};
};

struct SearchResult {
  // The peaks are written in this chart, which keeps them clear of the ends of periodic ranges.
  Chart chart = {};
  // The best first.
  std::vector<FoundPeak> peaks = {};
  v1::Search width = {};
  EvaluationCounts counts = {};
  // Set if the effort ran out while peaks that matter were still turning up.
  std::string caution = {};
};

// Peaks of a density are ranked by their probability, and those of the other forms by height.
// Fails, naming the cause, if there is no point at which the posterior does not vanish.
absl::StatusOr<SearchResult> SearchPrior(const Model& model, Posterior::Form form,
                                         const SearchOptions& options, const Execution& execution);

}  // namespace steelyard
