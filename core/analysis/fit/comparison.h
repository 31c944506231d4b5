// A fit's draws beside an importance sample of the same posterior.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/analysis/fit/plan.h"
#include "core/analysis/fit/tails.h"
#include "core/analysis/summary.h"
#include "core/infer/evidence/importance.h"

namespace steelyard {

struct ModeShare {
  double share = 0;
  double error = 0;
};

// From the mildest to the gravest.
enum class Disagreement : uint8_t {
  kNone,
  // A few heavy weights hint at probability that the draws lack.
  kHinted,
  // The sample shows that a mean, an sd, a share or a tail of the draws is further off than it
  // should be.
  kMeasured,
  // And by more than the chains' own errors allow.
  kContradicted,
};

struct Comparison {
  Disagreement disagreement = Disagreement::kNone;
  // The gravest, as in "the sd of om is 0.018 in the draws and 0.03 in the sample".
  std::string detail = {};
  // For each mode, by the sample.
  std::vector<ModeShare> shares = {};
};

// Holds references to all that it is made from.
class DrawComparer {
 public:
  // The posterior is in the plan's chart.
  DrawComparer(const Posterior& posterior, const Plan& plan, const DrawTable& draws,
               const v1::FitSummary& summary);

  // For each mode: its share of the draws, and how often a chain moved into it.
  const std::vector<ModeShare>& shares() const { return shares_; }
  const std::vector<int64_t>& entries() const { return entries_; }

  Comparison Compare(const ImportanceSample& sample, std::span<const FarTail> thin_tails) const;

 private:
  // A periodic parameter is unwrapped, so that it does not jump within a mode.
  double Unwrapped(double value, size_t index) const;

  const Posterior& posterior_;
  const Plan& plan_;
  const DrawTable& draws_;
  const v1::FitSummary& summary_;
  // Of each draw.
  std::vector<size_t> modes_;
  std::vector<ModeShare> shares_;
  std::vector<int64_t> entries_;
};

}  // namespace steelyard
