// The ensemble sampler. Its walkers form two fixed halves, and each half moves using only the
// other's positions, so a half's proposals are evaluated in parallel.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/infer/density.h"
#include "core/infer/modes/jumps.h"

namespace steelyard {

struct EnsembleOptions {
  uint64_t seed = 0;
  uint64_t chain = 0;
  // The part of the moves that stretch (Goodman and Weare 2010, a = 2). The rest are differential
  // evolution (ter Braak 2006).
  double stretch_share = 0.25;
  // Each walker makes these after its move.
  Jumps jumps = {};
};

struct EnsembleState {
  int64_t iteration = 0;
  // An even number, at least 4, without gradients.
  std::vector<Point> walkers = {};
};

// Gives each walker one move, and returns each move's probability of being accepted. Nothing,
// with the state unchanged, if it is cancelled.
std::optional<std::vector<double>> AdvanceEnsemble(const LogDensity& density,
                                                   const EnsembleOptions& options,
                                                   const Execution& execution,
                                                   EnsembleState& state);

}  // namespace steelyard
