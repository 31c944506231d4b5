// A fit, as step functions. The caller owns the loop, the clock and the disk:
//
//   options = ResolveFitOptions(model, asked)
//   start (or resume) options.chains() chains, and let draws = options.draws()
//   repeat:
//     advance each chain until chain.iterations() == options.warmup() + draws
//     review = ReviewFit(model, options, every chain's rows)
//     stop if there is a review.summary; otherwise draws = review.draws_wanted
//
// Chains never talk to each other, so they may advance in any order and on any threads. The
// draws depend only on the model and the resolved options. Fit() is that loop, in memory.
#pragma once

#include <optional>

#include "core/analysis/fit/chain.h"

namespace steelyard {

// All that a chain has given.
struct ChainRecord {
  std::vector<double> rows = {};
  EvaluationCounts counts = {};
};

struct Review {
  // Set if the fit is over, whether or not it is `ok`.
  std::optional<v1::FitSummary> summary = {};
  // Otherwise, the draws that each chain should have in all at the next review.
  int64_t draws_wanted = 0;
};

// Diagnoses the chains, which hold equally many draws, and audits the bank if the fit is over.
absl::StatusOr<Review> ReviewFit(const Model& model, const v1::FitOptions& options,
                                 std::span<const ChainRecord> chains,
                                 const Execution& execution = {});

struct FitResult {
  v1::FitOptions options = {};
  std::vector<std::string> columns = {};
  std::vector<ChainRecord> chains = {};
  v1::FitSummary summary = {};
};

// A whole fit. It resolves the options itself.
absl::StatusOr<FitResult> Fit(const Model& model, const v1::FitOptions& asked,
                              const Execution& execution = {});

}  // namespace steelyard
