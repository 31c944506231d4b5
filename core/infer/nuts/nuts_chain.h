// A NUTS chain that tunes itself during warm-up.
//
// The metric is estimated again at iterations that grow by half each time, up to four fifths of
// the warm-up, and the step size follows the acceptance rate throughout. If a stand-in is allowed,
// one is fitted with each metric and put on trial: it is dropped as soon as too few of its moves
// are accepted. A stand-in that lasts the warm-up is used, with an occasional NUTS transition,
// until it meets a burst of refusals.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/infer/density.h"
#include "core/infer/metric.h"
#include "core/infer/nuts/nuts.h"
#include "core/infer/stand_in/foresight.h"
#include "core/infer/stand_in/stand_in.h"

namespace steelyard {

struct NutsOptions {
  uint64_t seed = 0;
  uint64_t chain = 0;
  int64_t warmup = 0;
  // Ignored beyond kMaxDenseMetric parameters, where no polynomial would be accepted.
  bool stand_in = false;
};

// With the options, this fixes all that the chain will do.
struct NutsState {
  int64_t iteration = 0;
  Point point = {};
  Metric metric = {};
  double step_size = 0;

  // Since the metric last changed: NUTS transitions, and the sum of their log step sizes.
  int64_t tuned_steps = 0;
  double log_step_sum = 0;
  // Recent warm-up draws, for the metric, and recent points of trajectories, for the stand-in.
  std::vector<Point> draws = {};
  std::vector<Point> visited = {};

  std::optional<StandIn> stand_in = {};
  // Its moves during warm-up, and the sum of their probabilities of being refused. After
  // warm-up, that sum counts only the current burst.
  int64_t trial_moves = 0;
  double trial_refusals = 0;
};

// `point` has its gradient.
NutsState InitialNutsState(Point point, Metric metric);

class NutsChain {
 public:
  NutsChain(const LogDensity& density, const NutsOptions& options, NutsState state);

  const NutsState& state() const { return state_; }

  // Nothing, with the state unchanged, if it is cancelled.
  std::optional<Transition> Advance(const Execution& execution);

 private:
  Random RandomOf(int64_t iteration) const;
  bool StandInsTurn(int64_t iteration) const;
  void Foresee(const StandIn& stand_in, const Execution& execution);
  void TuneStepSize(const Transition& transition);
  void JudgeStandIn(double acceptance);
  void WatchStandIn(double acceptance);
  void Learn();

  const LogDensity& density_;
  NutsOptions options_;
  NutsState state_;
  Nuts nuts_;
  Foresight foresight_;
  Point next_;
  std::vector<Point> trajectory_;
};

}  // namespace steelyard
