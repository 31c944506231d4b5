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

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/model/model.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

struct FitLimits {
  int chains = 256;
  int walkers = 50'000;
  // For warm-up, and for draws.
  int iterations = 100'000'000;
  // All the draws of all chains, which a review holds in memory.
  size_t bytes = size_t{2} << 30;
};

// Checks the options and fills in every default. Resolving them again changes nothing. The
// other functions here take only resolved options.
absl::StatusOr<v1::FitOptions> ResolveFitOptions(const Model& model, const v1::FitOptions& asked,
                                                 const FitLimits& limits = {});

// The sampler's statistics, whose names end in `__`, the parameters, and the derived values.
std::vector<std::string> FitColumns(const Model& model, const v1::FitOptions& options);

// Rows that an iteration gives after warm-up: one, or one for each walker of an ensemble.
inline size_t RowsPerDraw(const v1::FitOptions& options) {
  return options.sampler() == v1::FitOptions::ENSEMBLE ? options.walkers() : 1;
}

// What a chain has asked of its model since it was started.
struct EvaluationCounts {
  int64_t gradients = 0;
  // Without a gradient.
  int64_t values = 0;
  // Of both kinds, those at which the posterior vanished.
  int64_t rejected = 0;
};

// One chain, or one ensemble. For one thread at a time; the model must outlive it.
class Chain {
 public:
  // Finds a starting point, which may take some hundreds of gradients. If there is none, the
  // error names the term and the row to blame. `index` counts from 0.
  static absl::StatusOr<std::unique_ptr<Chain>> Start(const Model& model,
                                                      const v1::FitOptions& options, int index,
                                                      const Execution& execution = {});

  // Goes on, bit for bit, as the chain that made the checkpoint would have. Evaluates nothing.
  static absl::StatusOr<std::unique_ptr<Chain>> Resume(const Model& model,
                                                       const v1::FitOptions& options, int index,
                                                       std::string_view checkpoint);

  virtual ~Chain() = default;

  // Iterations done, warm-up included.
  virtual int64_t iterations() const = 0;
  virtual EvaluationCounts counts() const = 0;

  // Does one iteration, which may take as little as a microsecond. After warm-up, appends
  // RowsPerDraw() rows of FitColumns() to `rows`. If cancelled, it leaves the chain and `rows`
  // as they were.
  virtual absl::Status Advance(const Execution& execution, std::vector<double>& rows) = 0;

  // The chain's whole state, without its rows. Later releases can resume from it.
  virtual std::string Checkpoint() const = 0;
};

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
