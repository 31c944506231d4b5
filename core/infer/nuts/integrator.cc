#include "core/infer/nuts/integrator.h"

#include <algorithm>
#include <array>
#include <utility>

namespace steelyard {
namespace {

// A step is halved while the energy ranges over more than this along it.
constexpr double kEnergyTolerance = 5;
constexpr int kMaxHalvings = 5;
// exp() of this is still finite.
constexpr double kDivergence = 500;

constexpr std::array<SymplecticIntegrator::Stage, 1> kLeapfrog = {{{0.5, 1, 0.5}}};
// For many parameters: the member of Blanes, Casas and Sanz-Serna's family (2014) that has almost
// no error at a step of 1.
constexpr double kOuterKick = 0.2;
constexpr std::array<SymplecticIntegrator::Stage, 2> kTwoStages = {
    {{kOuterKick, 0.5, 0.5 - kOuterKick}, {0.5 - kOuterKick, 0.5, kOuterKick}}};

// Gives a momentum the mirror image of the last one's length about the mode of their chi
// distribution, if a Metropolis test accepts that, and else the same length. The energy then moves
// further than it would by chance, and with it the scales of a hierarchy.
void OverrelaxLength(double last, Random& random, std::span<double> momentum) {
  const double power = momentum.size() - 1.0;
  const double mirrored = 2 * std::sqrt(power) - last;
  const bool accepted =
      mirrored > 0 && std::log(random.Uniform()) < power * std::log(mirrored / last) +
                                                       (last * last - mirrored * mirrored) / 2;
  const double scale = (accepted ? mirrored : last) / std::sqrt(SquaredNorm(momentum));
  for (double& value : momentum) value *= scale;
}

}  // namespace

SymplecticIntegrator::SymplecticIntegrator(const LogDensity& density)
    : density_(density), stages_(kLeapfrog) {
  if (density.size() > kManyParameters) stages_ = kTwoStages;
  const std::vector<double> zeros(density.size());
  trial_ = reverse_ = {{zeros, zeros}, zeros, zeros};
}

void SymplecticIntegrator::Begin(const Metric& metric, double step_size, const Point& point,
                                 double last_kinetic_energy, Random& random,
                                 const Execution& execution, Phase& start) {
  metric_ = &metric;
  execution_ = &execution;
  start.point = point;
  start.momentum.resize(density_.size());
  start.force.resize(density_.size());
  DrawNormals(random, start.momentum);
  if (last_kinetic_energy > 0)
    OverrelaxLength(std::sqrt(2 * last_kinetic_energy), random, start.momentum);
  metric.WhitenGradient(point.gradient, start.force);
  initial_energy_ = start.energy = SquaredNorm(start.momentum) / 2 - point.log_density;
  transition_ = {.step_size = step_size, .energy = initial_energy_};
  steps_ = 0;
}

Transition SymplecticIntegrator::transition() const {
  Transition transition = transition_;
  transition.acceptance /= steps_;
  return transition;
}

bool SymplecticIntegrator::Advance(bool forward, Phase& end) {
  ++steps_;
  const double step = forward ? transition_.step_size : -transition_.step_size;
  Outcome outcome = Integrate(end, step, 0, trial_);
  // The step size is tuned on whole steps, so that halving stays rare.
  if (outcome == Outcome::kAccurate) transition_.acceptance += std::min(1.0, WeightOf(trial_));

  int halvings = 0;
  while (outcome == Outcome::kInaccurate && halvings < kMaxHalvings) {
    outcome = Integrate(end, step, ++halvings, trial_);
  }
  if (outcome == Outcome::kExcluded) return false;
  if (outcome == Outcome::kInaccurate || std::abs(trial_.energy - initial_energy_) > kDivergence) {
    transition_.divergent = true;
    return false;
  }
  for (int fewer = halvings - 1; fewer >= 0; --fewer) {
    if (Integrate(trial_, -step, fewer, reverse_) != Outcome::kInaccurate) {
      transition_.cut_short = true;
      return false;
    }
  }
  std::swap(end, trial_);
  return true;
}

// Whether 2^halvings steps cover `step` within the tolerance. The range of the energy is the same
// in both directions, which makes the answer reversible.
SymplecticIntegrator::Outcome SymplecticIntegrator::Integrate(Phase& from, double step,
                                                              int halvings, Phase& to) {
  const double tolerance = halvings < kMaxHalvings ? kEnergyTolerance : kDivergence;
  const int steps = 1 << halvings;
  double lowest = from.energy;
  double highest = from.energy;
  for (int done = 0; done < steps; ++done) {
    if (execution_->stopped()) return Outcome::kInaccurate;
    TakeStep(done == 0 ? from : to, step / steps, to);
    if (!std::isfinite(to.energy)) {
      return density_.Excludes(to.point.position) ? Outcome::kExcluded : Outcome::kInaccurate;
    }
    lowest = std::min(lowest, to.energy);
    highest = std::max(highest, to.energy);
    if (highest - lowest > tolerance) return Outcome::kInaccurate;
  }
  return Outcome::kAccurate;
}

// It stops at a stage whose energy is not finite.
void SymplecticIntegrator::TakeStep(Phase& from, double step, Phase& to) {
  const size_t size = from.momentum.size();
  const double* const scales = metric_->diagonal() ? metric_->factor().data() : nullptr;
  Phase* start = &from;
  for (const Stage& stage : stages_) {
    KickAndDrift(std::exchange(start, &to)->arrays(), step * stage.first_kick, step * stage.drift,
                 scales, size, to.arrays());
    if (scales == nullptr) metric_->Move(step * stage.drift, to.momentum, to.point.position);
    to.point.log_density = density_.Evaluate(to.point.position, to.point.gradient, *execution_);
    ++transition_.gradients;
    if (scales == nullptr) metric_->WhitenGradient(to.point.gradient, to.force);
    to.energy = Kick(to.point.gradient.data(), step * stage.last_kick, scales, size, to.arrays()) -
                to.point.log_density;
    if (!std::isfinite(to.energy)) return;
  }
}

}  // namespace steelyard
