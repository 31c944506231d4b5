// The far tails of a fit's draws. A wide one shows in any importance sample. A thin one, which is
// a long ridge of high density, must be looked for, since NUTS and the sample both pass it by.
#pragma once

#include <cstddef>
#include <vector>

#include "core/analysis/posterior.h"
#include "core/analysis/summary.h"
#include "core/infer/evidence/mixture.h"

namespace steelyard {

// A tail that holds less changes no figure that a paper would quote.
inline constexpr double kLeastTailShare = 2e-3;

// The values of a parameter far beyond its bulk: above `edge` for the sign 1, below for -1.
struct FarTail {
  size_t parameter;
  double sign;
  double edge;
  // Its share of the draws, and how often a chain moved into it.
  double share = 0;
  double entries = 0;

  bool Holds(double value) const { return sign * value > sign * edge; }
  // Whether this many draws misjudge it, if it truly holds `probability`.
  bool Misjudged(double probability, size_t draws) const;
};

std::vector<FarTail> FindFarTails(const Posterior& posterior, const DrawTable& draws,
                                  const v1::FitSummary& summary);

struct ThinTails {
  std::vector<FarTail> tails = {};
  // Along their ridges.
  std::vector<Component> components = {};
};

// `density` is the posterior's, and `bulk` was fitted to the draws.
ThinTails FindThinTails(const Posterior& posterior, const LogDensity& density,
                        const DrawTable& draws, const v1::FitSummary& summary,
                        const Component& bulk, const Execution& execution);

}  // namespace steelyard
