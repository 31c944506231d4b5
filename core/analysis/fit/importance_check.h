// Checks a fit's draws against an independent importance sample, which also gives the evidence.
//
// The proposal is fitted to the draws. A small sample settles most fits. If it hints at probability
// that the draws lack, the proposal is adapted until it covers that, and a large sample decides.
#pragma once

#include "core/analysis/fit/comparison.h"
#include "core/infer/counting_density.h"

namespace steelyard {

// Beyond this many parameters, a mixture seldom fits a posterior on which NUTS is slow.
inline constexpr size_t kMostSizeForJumps = 30;

struct ImportanceCheck {
  Mixture proposal = {};
  Integral integral = {};
  Comparison comparison = {};
  EvaluationCounts counts = {};
};

struct ImportanceOptions {
  uint64_t seed = 0;
  // Keeps apart the checks of one fit. Not 0, which is the plan's.
  uint64_t stream = 1;
  // What the chains have spent. Chains that were slow earn a larger check.
  int64_t chain_evaluations = 0;
  // Adapts the proposal whatever the first sample shows.
  bool thorough = false;
  // If set, sampling goes on until the error of the log-evidence is under this, or effort runs out.
  std::optional<double> wanted_error = {};
};

ImportanceCheck CheckByImportance(const Posterior& posterior, const Plan& plan,
                                  const DrawTable& draws, const v1::FitSummary& summary,
                                  const DrawComparer& comparer, const ImportanceOptions& options,
                                  const Execution& execution);

}  // namespace steelyard
