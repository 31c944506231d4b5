// A fit, as step functions. The caller owns the loop, the clock and the disk:
//
//   options = ResolveFitOptions(model, asked)
//   checkpoints = StartChains(model, options), and draws = options.draws()
//   repeat:
//     resume each chain, and advance it until chain.iterations() == options.warmup() + draws
//     review = ReviewFit(model, options, every chain's rows and checkpoint)
//     stop if there is a review.summary; otherwise take its draws_wanted, and any checkpoints
//
// Between reviews, chains never talk to each other, so they may advance in any order and on any
// threads. The draws depend only on the model and the resolved options. Fit() is that loop.
#pragma once

#include <optional>

#include "core/analysis/fit/chain.h"

namespace steelyard {

// All that a chain has given.
struct ChainRecord {
  std::vector<double> rows = {};
  std::string checkpoint = {};
};

struct Review {
  // Set if the fit is over, whether or not it is `ok`.
  std::optional<v1::FitSummary> summary = {};
  // Otherwise, the draws that each chain should have in all at the next review.
  int64_t draws_wanted = 0;
  // If there are any, each chain goes on from its own. Store them and the goal together.
  std::vector<std::string> checkpoints = {};
};

// Diagnoses the chains, which hold equally many draws. If they pass, it checks them against an
// importance sample, and may send them on with better moves. If the fit is over, it checks the
// model.
absl::StatusOr<Review> ReviewFit(const Model& model, const v1::FitOptions& options,
                                 std::span<const ChainRecord> chains,
                                 const Execution& execution = {});

// How many of a chain's first draws count as warm-up, because its moves changed after them. A fit
// discards the most of these from every chain.
absl::StatusOr<int64_t> DiscardedDraws(const v1::FitOptions& options, std::string_view checkpoint);

struct FitResult {
  v1::FitOptions options = {};
  std::vector<std::string> columns = {};
  // Without the draws that the summary discards.
  std::vector<ChainRecord> chains = {};
  v1::FitSummary summary = {};
};

// A whole fit. It resolves the options itself.
absl::StatusOr<FitResult> Fit(const Model& model, const v1::FitOptions& asked,
                              const Execution& execution = {});

}  // namespace steelyard
