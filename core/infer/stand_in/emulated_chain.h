// A chain that runs NUTS on an emulator: a cheap density that is like the true one.
//
// NUTS is reversible under the emulator, so a move from x to y that is accepted with the
// probability min(1, w(y) / w(x)), where w is the true density over the emulator's, leaves the true
// density invariant (Liu's surrogate transitions). A move costs one true value and no gradient.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/infer/nuts/nuts_chain.h"
#include "core/infer/stand_in/shear.h"

namespace steelyard {

struct EmulatedMoves {
  // NUTS runs in the coordinates that these straighten, and its metric is of those.
  std::vector<Shear> shears = {};
  // Of NUTS, in each move.
  int transitions = 1;
};

// If the chain sticks where the emulator is far too low, it runs NUTS on the true density from then
// on, and what is left of its warm-up tunes the step size. Any jumps come before each move.
class EmulatedChain {
 public:
  // `refusals` is 0 for a new chain.
  EmulatedChain(const LogDensity& density, const LogDensity& emulator, EmulatedMoves moves,
                NutsOptions options, NutsState state, double refusals);
  EmulatedChain(const EmulatedChain&) = delete;

  const NutsState& state() const { return state_; }
  // The refusals in excess of those forgiven. It stays past its limit once the chain has stuck.
  double refusals() const { return refusals_; }

  // Nothing, with the state unchanged, if it is cancelled.
  std::optional<Transition> Advance(const Execution& execution);

 private:
  Transition MoveOnEmulator(Random& random, const Execution& execution, Point& point);
  Transition MoveOnDensity(Random& random, const Execution& execution, Point& point);

  const EmulatedMoves moves_;
  const NutsOptions options_;
  const LogDensity& density_;
  const StraightDensity straight_density_, straight_emulator_;
  Nuts true_nuts_{straight_density_}, emulated_nuts_{straight_emulator_};
  NutsState state_;
  double refusals_;
};

}  // namespace steelyard
