// Fits side by side: their parameters, evidence, best chi-square and leave-one-out score.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "steelyard/v1/comparison.pb.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

// Each fit needs its own colour, and a figure has this many.
inline constexpr size_t kMostComparedFits = 6;
// This limit is for each fit. More draws would change no figure or score visibly.
inline constexpr size_t kMostComparedDraws = 20'000;

struct FitToCompare {
  std::string name;
  std::shared_ptr<const Model> model;
  // Equally long chains, one after another.
  std::vector<std::vector<double>> draws = {};
  size_t chains = 1;
  // For its verdict and evidence.
  v1::FitSummary summary = {};
};

struct ComparisonResult {
  v1::Comparison comparison;
  // A row for each observation of each fit: `fit`, `term`, `observation`, `elpd` and `pareto_k`.
  Table scores;
};

absl::Status CheckComparedCount(size_t fits);

absl::StatusOr<ComparisonResult> Compare(std::span<const FitToCompare> fits,
                                         const Execution& execution = {});

}  // namespace steelyard
