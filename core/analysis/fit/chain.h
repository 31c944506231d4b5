// A sampler of core/infer, run on a model's posterior.
#pragma once

#include <memory>
#include <string_view>

#include "core/analysis/fit/fit_options.h"

namespace steelyard {

// One chain, or one ensemble. For one thread at a time; the model must outlive it.
class Chain {
 public:
  // Goes on, bit for bit, as the chain that made the checkpoint would have. Evaluates nothing.
  // `index` counts from 0.
  static absl::StatusOr<std::unique_ptr<Chain>> Resume(const Model& model,
                                                       const v1::FitOptions& options, int index,
                                                       std::string_view checkpoint);

  virtual ~Chain() = default;

  // Iterations done, warm-up included.
  virtual int64_t iterations() const = 0;

  // Does one iteration, which may take as little as a microsecond. After warm-up, appends
  // RowsPerDraw() rows of FitColumns() to `rows`. If cancelled, it leaves the chain and `rows`
  // as they were.
  virtual absl::Status Advance(const Execution& execution, std::vector<double>& rows) = 0;

  // The chain's whole state, without its rows. Later releases can resume from it.
  virtual std::string Checkpoint() const = 0;
};

// Searches the prior, and returns each chain's first checkpoint. If there is no point to start
// from, the error names the term and the row to blame.
absl::StatusOr<std::vector<std::string>> StartChains(const Model& model,
                                                     const v1::FitOptions& options,
                                                     const Execution& execution = {});

}  // namespace steelyard
