// The whole loop of a fit, in memory.
#include "core/analysis/fit/fit.h"

#include <utility>

namespace steelyard {
namespace {

absl::Status RunChain(const Model& model, const v1::FitOptions& options, int index, int64_t draws,
                      const Execution& execution, ChainRecord& record) {
  ASSIGN_OR_RETURN(const auto chain, Chain::Resume(model, options, index, record.checkpoint));
  while (chain->iterations() < options.warmup() + draws) {
    RETURN_IF_ERROR(chain->Advance(execution, record.rows));
  }
  record.checkpoint = chain->Checkpoint();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<FitResult> Fit(const Model& model, const v1::FitOptions& asked,
                              const Execution& execution) {
  FitResult result;
  ASSIGN_OR_RETURN(result.options, ResolveFitOptions(model, asked));
  const v1::FitOptions& options = result.options;
  result.columns = FitColumns(model, options);
  result.chains.resize(options.chains());
  std::vector<absl::Status> outcomes(options.chains());
  Review review{.draws_wanted = options.draws()};
  ASSIGN_OR_RETURN(review.checkpoints, StartChains(model, options, execution));
  while (!review.summary) {
    execution.For(outcomes.size(), [&](size_t i) {
      if (!review.checkpoints.empty()) result.chains[i].checkpoint = review.checkpoints[i];
      outcomes[i] = RunChain(model, options, i, review.draws_wanted, execution, result.chains[i]);
    });
    RETURN_IF_ERROR(execution.status());
    for (const absl::Status& outcome : outcomes) RETURN_IF_ERROR(outcome);
    ASSIGN_OR_RETURN(review, ReviewFit(model, options, result.chains, execution));
  }
  result.summary = *std::move(review.summary);
  const size_t discarded =
      result.summary.discarded_draws() * RowsPerDraw(options) * result.columns.size();
  for (ChainRecord& chain : result.chains)
    chain.rows.erase(chain.rows.begin(), chain.rows.begin() + discarded);
  return result;
}

}  // namespace steelyard
