// A NUTS chain that tunes itself during warm-up.
//
// If a stand-in is allowed, one is fitted with each new metric and put on trial. One that lasts
// the warm-up is used, with an occasional NUTS transition, until it meets a burst of refusals.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <array>
#include "core/infer/modes/jumps.h"
#include "core/infer/nuts/adaptation.h"
#include "core/infer/stand_in/prefetcher.h"
#include "core/infer/stand_in/stand_in.h"
#include "core/infer/stand_in/trial.h"

namespace steelyard {

struct NutsOptions {
  uint64_t seed = 0;
  uint64_t chain = 0;
  int64_t warmup = 0;
  // Ignored beyond kMaxDenseMetric parameters, where no polynomial would be accepted.
  bool stand_in = false;
  // Made before each transition. A chain that jumps has no stand-in.
  Jumps jumps = {};
  // Unless it is empty, this makes the transitions, and the chain tunes nothing.
  ModalNuts modal = {};
};

// With the options, this fixes all that the chain will do.
struct NutsState {
  int64_t iteration = 0;
  Point point = {};
  Metric metric = {};
  StepSize step_size = {};
  // Recent warm-up draws, for the metric, and recent points of trajectories, for the stand-in.
  std::vector<Point> draws = {};
  std::vector<Point> visited = {};
  // Beyond kMaxDenseMetric parameters: of the last window between updates, and of the current one.
  std::array<DrawMoments, 2> windows = {};
  std::optional<StandIn> stand_in = {};
  StandInTrial trial = {};
  // If the chain changed its moves after warm-up: when. Its draws until then count as warm-up.
  int64_t adapted_until = 0;
  // At the end of the last transition, if the next is to overrelax it, and otherwise 0.
  double kinetic_energy = 0;
};

// `point` has its gradient.
NutsState InitialNutsState(Point point, Metric metric);

class NutsChain {
 public:
  // `density` reads through `prefetcher`, unless that is null.
  NutsChain(const LogDensity& density, const NutsOptions& options, NutsState state,
            Prefetcher* prefetcher = nullptr);

  const NutsState& state() const { return state_; }

  // Nothing, with the state unchanged, if it is cancelled.
  std::optional<Transition> Advance(const Execution& execution);

 private:
  Random RandomOf(int64_t iteration) const;
  bool StandInsTurn(int64_t iteration) const;
  void Prefetch(const StandIn& stand_in, const Execution& execution);
  void Learn();
  void RecordDraw();

  const LogDensity& density_;
  NutsOptions options_;
  NutsState state_;
  Nuts nuts_;
  Prefetcher* prefetcher_;
  Point next_;
  std::vector<Point> trajectory_;
};

}  // namespace steelyard
