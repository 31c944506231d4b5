#include "core/infer/stand_in/emulated_chain.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace steelyard {
namespace {

// One draw in so many is NUTS on the true density. It can go where the emulator cannot, and only it
// can diverge.
constexpr int64_t kTrueNutsPeriod = 40;
// A chain has stuck after about 40 refusals in a row: each adds 1 to a count, and each move takes
// a half away. Shorter runs of them are normal where the emulator is a little too low.
constexpr double kForgivenRefusal = 0.5;
constexpr double kMostRefusals = 20;

}  // namespace

EmulatedChain::EmulatedChain(const LogDensity& density, const LogDensity& emulator,
                             EmulatedMoves moves, NutsOptions options, NutsState state,
                             double refusals)
    : moves_(std::move(moves)),
      options_(std::move(options)),
      density_(density),
      straight_density_(density, moves_.shears),
      straight_emulator_(emulator, moves_.shears),
      state_(std::move(state)),
      refusals_(refusals) {}

std::optional<Transition> EmulatedChain::Advance(const Execution& execution) {
  Random random(options_.seed, Purpose::kSampling, options_.chain, state_.iteration);
  Point next = state_.point;
  options_.jumps.Move(density_, random, execution, next);
  const int64_t draw = state_.iteration + 1 - options_.warmup;
  const bool emulating = refusals_ <= kMostRefusals && (draw <= 0 || draw % kTrueNutsPeriod != 0);
  const Transition transition =
      emulating ? MoveOnEmulator(random, execution, next) : MoveOnDensity(random, execution, next);
  if (execution.stopped()) return std::nullopt;

  state_.point = std::move(next);
  ++state_.iteration;
  if (emulating) {
    refusals_ = std::max(0.0, refusals_ + 1 - transition.acceptance - kForgivenRefusal);
    if (refusals_ > kMostRefusals && draw > 0) state_.adapted_until = state_.iteration;
  } else if (draw <= 0) {
    state_.step_size.Adapt(transition);
    if (draw == 0) state_.step_size.Finish();
  }
  return transition;
}

Transition EmulatedChain::MoveOnEmulator(Random& random, const Execution& execution, Point& point) {
  Point end = Straightened(moves_.shears, {point.position});
  end.Evaluate(straight_emulator_, execution);
  if (!end.possible()) return {.step_size = state_.step_size.value, .energy = -point.log_density};
  const double log_weight = point.log_density - end.log_density;

  Transition last;
  for (int done = 0; done < moves_.transitions; ++done)
    last = emulated_nuts_.Move(state_.metric, state_.step_size.value, random, execution, end);
  const double kinetic_energy = last.energy + end.log_density;
  Point proposal{Bent(moves_.shears, end.position)};
  proposal.log_density = density_.Evaluate(proposal.position, {}, execution);
  const double acceptance =
      std::min(1.0, std::exp(proposal.log_density - end.log_density - log_weight));
  if (random.Uniform() < acceptance) point = std::move(proposal);
  return {.acceptance = acceptance,
          .step_size = last.step_size,
          .energy = kinetic_energy - point.log_density};
}

Transition EmulatedChain::MoveOnDensity(Random& random, const Execution& execution, Point& point) {
  Point end = Straightened(moves_.shears, {point.position});
  end.Evaluate(straight_density_, execution);
  Transition transition =
      true_nuts_.Move(state_.metric, state_.step_size.value, random, execution, end);
  ++transition.gradients;
  if (end.possible()) point = {Bent(moves_.shears, end.position), {}, end.log_density};
  return transition;
}

}  // namespace steelyard
