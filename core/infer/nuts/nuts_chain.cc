#include "core/infer/nuts/nuts_chain.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace steelyard {
namespace {

// Bound the memory of a long warm-up, and the time of its fits.
constexpr size_t kMaxWarmupDraws = 600;
constexpr size_t kMaxVisited = 600;
// The same for a model that is too large for a dense metric: in draws, and in their coordinates.
constexpr size_t kMaxDrawsForStretches = 128;
constexpr size_t kMaxCoordinatesForStretches = 2'000'000;
// A shorter warm-up, such as that of a pilot, learns only the scales.
constexpr int64_t kLeastWarmupForStretches = 150;
// One move in so many is NUTS beside a stand-in. Warm-up needs more, to tune the step size.
constexpr int64_t kNutsPeriod = 40;
constexpr int64_t kWarmupNutsPeriod = 10;
// Within one mode a chain jumps only because NUTS was slow there, so NUTS then runs less often.
constexpr int64_t kNutsPeriodBesideJumps = 4;
// Overrelaxation leaves an extreme kinetic energy as it is, so one momentum in so many is fresh.
constexpr int64_t kFreshMomentumPeriod = 8;

}  // namespace

NutsState InitialNutsState(Point point, Metric metric) {
  // A little under the leapfrog's best step size for a unit normal.
  const double step_size = 1.2 * std::pow(metric.size(), -0.25);
  return {.point = std::move(point), .metric = std::move(metric), .step_size = {step_size}};
}

NutsChain::NutsChain(const LogDensity& density, const NutsOptions& options, NutsState state,
                     Prefetcher* prefetcher)
    : density_(density),
      options_(options),
      state_(std::move(state)),
      nuts_(density),
      prefetcher_(prefetcher) {
  options_.stand_in =
      options.stand_in && density.size() <= kMaxDenseMetric && options.jumps.count == 0;
}

std::optional<Transition> NutsChain::Advance(const Execution& execution) {
  Random random = RandomOf(state_.iteration);
  const bool warming_up = state_.iteration < options_.warmup;
  const bool modal = !options_.modal.regions.empty();
  const bool collecting = warming_up && options_.stand_in;
  const bool standing_in = state_.stand_in && StandInsTurn(state_.iteration);
  next_ = state_.point;
  trajectory_.clear();
  Transition transition;
  if (standing_in) {
    if (prefetcher_ != nullptr) Prefetch(*state_.stand_in, execution);
    transition = MoveOnStandIn(*state_.stand_in, density_, warming_up, random, execution, next_);
    if (collecting) trajectory_.push_back(next_);
  } else if (options_.jumps.count > 0 && !modal && !warming_up &&
             state_.iteration % kNutsPeriodBesideJumps != 0) {
    transition.acceptance = options_.jumps.Move(density_, random, execution, next_);
    transition.step_size = state_.step_size.value;
    // With a fresh momentum, so that diagnostics of the energy still apply.
    transition.energy = -next_.log_density;
    for (size_t i = 0; i < density_.size(); ++i)
      transition.energy += std::pow(random.Normal(), 2) / 2;
  } else {
    options_.jumps.Move(density_, random, execution, next_);
    const bool stale = next_.gradient.empty();
    if (stale) next_.Evaluate(density_, execution);
    transition = modal ? options_.modal.Move(nuts_, random, execution, next_)
                       : nuts_.Move(state_.metric, state_.step_size.value, random, execution, next_,
                                    collecting ? &trajectory_ : nullptr, state_.kinetic_energy);
    transition.gradients += stale ? 1 : 0;
  }
  if (execution.stopped()) return std::nullopt;

  std::swap(state_.point, next_);
  ++state_.iteration;
  const bool overrelaxes = density_.size() > kManyParameters && options_.jumps.count == 0 &&
                           !warming_up && state_.iteration % kFreshMomentumPeriod != 0;
  state_.kinetic_energy = overrelaxes ? transition.energy + state_.point.log_density : 0;
  if (standing_in && (warming_up ? state_.trial.FailsEarly(transition.acceptance)
                                 : state_.trial.MeetsBurst(transition.acceptance))) {
    state_.stand_in.reset();
    if (!warming_up) state_.adapted_until = state_.iteration;
  }
  if (warming_up && !modal) {
    if (!standing_in) state_.step_size.Adapt(transition);
    Learn();
  }
  return transition;
}

Random NutsChain::RandomOf(int64_t iteration) const {
  return {options_.seed, Purpose::kSampling, options_.chain, static_cast<uint64_t>(iteration)};
}

bool NutsChain::StandInsTurn(int64_t iteration) const {
  return iteration % (iteration < options_.warmup ? kWarmupNutsPeriod : kNutsPeriod) != 0;
}

// Evaluates the ends of this move and the next few together, in the hope that each is accepted.
void NutsChain::Prefetch(const StandIn& stand_in, const Execution& execution) {
  const bool warming_up = state_.iteration < options_.warmup;
  std::vector<Point> ends;
  std::vector<double> position = state_.point.position;
  for (int64_t iteration = state_.iteration; ends.size() < prefetcher_->points_together();) {
    position = EndOfMove(stand_in, position, RandomOf(iteration));
    if (ends.empty() && prefetcher_->Find(position, warming_up) != nullptr) return;
    ends.push_back({position, std::vector<double>(warming_up ? position.size() : 0)});
    ++iteration;
    const bool changes = iteration == options_.warmup || UpdatesMetric(iteration, options_.warmup);
    if (changes || !StandInsTurn(iteration)) break;
  }
  prefetcher_->Prefetch(std::move(ends), execution);
}

void NutsChain::RecordDraw() {
  if (density_.size() <= kMaxDenseMetric) {
    if (state_.iteration % DivideUp(options_.warmup, kMaxWarmupDraws) == 0)
      state_.draws.push_back(state_.point);
    return;
  }
  state_.windows[1].Add(state_.point);
  const size_t room =
      std::min(kMaxDrawsForStretches, kMaxCoordinatesForStretches / density_.size());
  // A few draws also gauge the force.
  constexpr size_t kLeastKept = 4;
  state_.draws.push_back(state_.point);
  KeepLast(std::max(options_.warmup < kLeastWarmupForStretches ? 0 : room, kLeastKept),
           state_.draws);
}

void NutsChain::Learn() {
  RecordDraw();
  // A few points of each trajectory: more would add little that is new.
  const size_t stride = DivideUp(trajectory_.size(), 7);
  for (size_t k = 0; k < trajectory_.size(); k += stride) {
    state_.visited.push_back(std::move(trajectory_[k]));
  }
  if (state_.visited.size() > 2 * kMaxVisited) KeepLast(kMaxVisited, state_.visited);

  if (UpdatesMetric(state_.iteration, options_.warmup)) {
    if (density_.size() <= kMaxDenseMetric) {
      AdaptMetric(state_.draws, state_.metric, state_.step_size);
    } else {
      AdaptMetric(state_.windows, state_.draws, state_.metric, state_.step_size);
    }
    KeepLast(kMaxVisited, state_.visited);
    if (options_.stand_in) state_.stand_in = FitStandIn(state_.visited, state_.metric);
    state_.trial = {};
  }
  if (state_.iteration == options_.warmup) {
    state_.step_size.Finish();
    if (!state_.trial.Passed()) state_.stand_in.reset();
    state_.trial.refusals = 0;
    state_.draws = {};
    state_.visited = {};
    state_.windows = {};
  }
}

}  // namespace steelyard
