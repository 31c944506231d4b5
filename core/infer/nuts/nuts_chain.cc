#include "core/infer/nuts/nuts_chain.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace steelyard {
namespace {

constexpr double kTargetAcceptance = 0.8;
// Taken off the acceptance of a transition that was cut short, so that few of them are.
constexpr double kCutPenalty = 2;
constexpr int64_t kFirstUpdate = 10;
// Bound the memory of a long warm-up, and the time of its fits.
constexpr size_t kMaxWarmupDraws = 600;
constexpr size_t kMaxVisited = 600;

// A stand-in must have no more than this part of its moves refused, with this many to spare.
constexpr double kMostRefusals = 0.08;
constexpr double kSpareRefusals = 1;
constexpr int64_t kLeastTrialMoves = 15;
// After warm-up, refusals beyond the first of these a move may add up to the second.
constexpr double kUsualRefusal = 0.2;
constexpr double kLongestBurst = 3;

bool UpdatesMetric(int64_t iteration, int64_t warmup) {
  int64_t update = warmup * 4 / 5;
  while (update > iteration) update = update * 2 / 3;
  return update == iteration && iteration >= kFirstUpdate;
}

double TypicalForce(std::span<const Point> draws, const Metric& metric) {
  std::vector<double> force(metric.size());
  double squares = 0;
  for (const Point& draw : draws) {
    metric.WhitenGradient(draw.gradient, force);
    squares += SquaredNorm(force) / draws.size();
  }
  return std::sqrt(squares);
}

void KeepLast(size_t count, std::vector<Point>& points) {
  if (points.size() > count) points.erase(points.begin(), points.end() - count);
}

}  // namespace

NutsState InitialNutsState(Point point, Metric metric) {
  // A little under the best step size for a unit normal.
  const double step_size = 1.2 * std::pow(metric.size(), -0.25);
  return {.point = std::move(point), .metric = std::move(metric), .step_size = step_size};
}

NutsChain::NutsChain(const LogDensity& density, const NutsOptions& options, NutsState state)
    : density_(density),
      options_(options),
      state_(std::move(state)),
      nuts_(density),
      foresight_(density) {
  options_.stand_in = options.stand_in && density.size() <= kMaxDenseMetric;
}

std::optional<Transition> NutsChain::Advance(const Execution& execution) {
  Random random = RandomOf(state_.iteration);
  const bool warming_up = state_.iteration < options_.warmup;
  const bool collecting = warming_up && options_.stand_in;
  const bool standing_in = state_.stand_in && StandInsTurn(state_.iteration);
  next_ = state_.point;
  trajectory_.clear();
  Transition transition;
  if (standing_in) {
    if (density_.points_together() > 1) Foresee(*state_.stand_in, execution);
    transition = MoveOnStandIn(*state_.stand_in, foresight_, warming_up, random, execution, next_);
    if (collecting) trajectory_.push_back(next_);
  } else {
    const bool stale = next_.gradient.empty();
    if (stale) next_.Evaluate(density_, execution);
    transition = nuts_.Move(state_.metric, state_.step_size, random, execution, next_,
                            collecting ? &trajectory_ : nullptr);
    transition.gradients += stale ? 1 : 0;
  }
  if (execution.stopped()) return std::nullopt;

  std::swap(state_.point, next_);
  ++state_.iteration;
  if (warming_up) {
    standing_in ? JudgeStandIn(transition.acceptance) : TuneStepSize(transition);
    Learn();
  } else if (standing_in) {
    WatchStandIn(transition.acceptance);
  }
  return transition;
}

Random NutsChain::RandomOf(int64_t iteration) const {
  return {options_.seed, Purpose::kSampling, options_.chain, static_cast<uint64_t>(iteration)};
}

// During warm-up, NUTS must run often enough to tune its step.
bool NutsChain::StandInsTurn(int64_t iteration) const {
  return iteration % (iteration < options_.warmup ? 10 : 40) != 0;
}

// Evaluates the ends of this move and the next few together, in the hope that each is accepted.
void NutsChain::Foresee(const StandIn& stand_in, const Execution& execution) {
  const bool warming_up = state_.iteration < options_.warmup;
  std::vector<Point> ends;
  std::vector<double> position = state_.point.position;
  for (int64_t iteration = state_.iteration; ends.size() < density_.points_together();) {
    position = EndOfMove(stand_in, position, RandomOf(iteration));
    if (ends.empty() && foresight_.Knows(position, warming_up)) return;
    ends.push_back({position, std::vector<double>(warming_up ? position.size() : 0)});
    ++iteration;
    const bool changes = iteration == options_.warmup || UpdatesMetric(iteration, options_.warmup);
    if (changes || !StandInsTurn(iteration)) break;
  }
  foresight_.Foresee(std::move(ends), execution);
}

// Robbins-Monro, on the log of the step size.
void NutsChain::TuneStepSize(const Transition& transition) {
  const double acceptance = transition.acceptance - (transition.cut_short ? kCutPenalty : 0);
  const double gain = 2 * std::pow(static_cast<double>(state_.tuned_steps) + 5, -0.6);
  state_.step_size *= std::exp(gain * (acceptance - kTargetAcceptance));
  // Only a density that never falls off drives it this far.
  state_.step_size = std::clamp(state_.step_size, 1e-100, 1e3);
  ++state_.tuned_steps;
  state_.log_step_sum += std::log(state_.step_size);
}

void NutsChain::JudgeStandIn(double acceptance) {
  ++state_.trial_moves;
  state_.trial_refusals += 1 - acceptance;
  if (state_.trial_refusals > kMostRefusals * state_.trial_moves + kSpareRefusals) {
    state_.stand_in.reset();
  }
}

// A burst of refusals means a region that the trial missed, where the chain would stick. The
// switch to NUTS is made once and for good, so the chain still converges to the density.
void NutsChain::WatchStandIn(double acceptance) {
  state_.trial_refusals = std::max(0.0, state_.trial_refusals + 1 - acceptance - kUsualRefusal);
  if (state_.trial_refusals > kLongestBurst) state_.stand_in.reset();
}

void NutsChain::Learn() {
  if (state_.iteration % DivideUp(options_.warmup, kMaxWarmupDraws) == 0) {
    state_.draws.push_back(state_.point);
  }
  // A few points of each trajectory: more would add little that is new.
  const size_t stride = DivideUp(trajectory_.size(), 7);
  for (size_t k = 0; k < trajectory_.size(); k += stride) {
    state_.visited.push_back(std::move(trajectory_[k]));
  }
  if (state_.visited.size() > 2 * kMaxVisited) KeepLast(kMaxVisited, state_.visited);

  if (UpdatesMetric(state_.iteration, options_.warmup)) {
    // The oldest draws may be from before the chain had settled.
    KeepLast(state_.draws.size() * 7 / 8, state_.draws);
    KeepLast(kMaxVisited, state_.visited);
    const double old_force = TypicalForce(state_.draws, state_.metric);
    state_.metric = EstimateMetric(state_.draws, state_.metric);
    // A step is limited by the force, which may just have changed by orders of magnitude.
    const double easing = old_force / TypicalForce(state_.draws, state_.metric);
    if (std::isnormal(easing)) {
      state_.step_size = std::min(state_.step_size * easing, std::max(state_.step_size, 1.0));
    }
    if (options_.stand_in) state_.stand_in = FitStandIn(state_.visited, state_.metric);
    state_.tuned_steps = state_.trial_moves = 0;
    state_.log_step_sum = state_.trial_refusals = 0;
  }
  if (state_.iteration == options_.warmup) {
    if (state_.tuned_steps > 0)
      state_.step_size = std::exp(state_.log_step_sum / state_.tuned_steps);
    if (state_.trial_moves < kLeastTrialMoves ||
        state_.trial_refusals > kMostRefusals * state_.trial_moves) {
      state_.stand_in.reset();
    }
    state_.trial_refusals = 0;
    state_.draws = {};
    state_.visited = {};
  }
}

}  // namespace steelyard
