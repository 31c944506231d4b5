// The defaults and limits of a fit, and the layout of its rows.
#pragma once

#include <string>
#include <vector>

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
// rest of a fit takes only resolved options.
absl::StatusOr<v1::FitOptions> ResolveFitOptions(const Model& model, const v1::FitOptions& asked,
                                                 const FitLimits& limits = {});

// The sampler's statistics, whose names end in `__`, the parameters that are saved, and the derived
// values.
std::vector<std::string> FitColumns(const Model& model, const v1::FitOptions& options);

// Rows that an iteration gives after warm-up: one, or one for each walker of an ensemble.
inline size_t RowsPerDraw(const v1::FitOptions& options) {
  return options.sampler() == v1::FitOptions::ENSEMBLE ? options.walkers() : 1;
}

}  // namespace steelyard
