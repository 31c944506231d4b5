#include "core/infer/nuts/nuts.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace steelyard {
namespace {

// A step is halved while the energy ranges over more than this along it.
constexpr double kEnergyTolerance = 5;
constexpr int kMaxHalvings = 5;
// exp() of this is still finite.
constexpr double kDivergence = 500;

}  // namespace

Nuts::Nuts(const LogDensity& density) : density_(density) {
  const std::vector<double> zeros(density.size());
  candidate_ = {zeros, zeros};
  backward_ = forward_ = trial_ = reverse_ = {candidate_, zeros, zeros};
  subtrees_.resize(kMaxTreeDepth);
}

Transition Nuts::Move(const Metric& metric, double step_size, Random& random,
                      const Execution& execution, Point& point, std::vector<Point>* visited) {
  metric_ = &metric;
  random_ = &random;
  execution_ = &execution;
  visited_ = visited;
  forward_.point = point;
  DrawNormals(random, forward_.momentum);
  metric.WhitenGradient(point.gradient, forward_.force);
  initial_energy_ = forward_.energy = SquaredNorm(forward_.momentum) / 2 - point.log_density;
  backward_ = forward_;
  whole_.first = forward_.momentum;
  whole_.is_leaf = true;
  transition_ = {.step_size = step_size, .energy = initial_energy_};
  leaves_ = 0;

  double whole_weight = 1;
  bool was_forward = true;
  while (transition_.depth < kMaxTreeDepth) {
    const bool forward = random.Bits() % 2 == 0;
    if (forward != std::exchange(was_forward, forward) && !whole_.is_leaf)
      whole_.first.swap(whole_.last);
    weight_ = 0;
    Subtree& added = subtrees_[transition_.depth];
    if (!Build(transition_.depth, forward ? step_size : -step_size, forward ? forward_ : backward_,
               added)) {
      break;
    }
    ++transition_.depth;
    // Favouring the new half moves the chain further, and leaves the density invariant.
    if (weight_ >= whole_weight || random.Uniform() * whole_weight < weight_) {
      std::swap(point, candidate_);
      transition_.energy = candidate_energy_;
    }
    whole_weight += weight_;
    if (!Join(whole_, added)) break;
  }
  transition_.acceptance /= leaves_;
  return transition_;
}

bool Nuts::Build(int depth, double step, Phase& end, Subtree& subtree) {
  if (depth == 0) {
    if (!AddLeaf(step, end)) return false;
    subtree.first = end.momentum;
    subtree.is_leaf = true;
    return true;
  }
  Subtree& next = subtrees_[depth - 1];
  return Build(depth - 1, step, end, subtree) && Build(depth - 1, step, end, next) &&
         Join(subtree, next);
}

bool Nuts::AddLeaf(double step, Phase& end) {
  ++leaves_;
  Step outcome = Integrate(end, step, 0, trial_);
  // The step size is tuned on whole steps, so that halving stays rare.
  double weight = std::exp(initial_energy_ - trial_.energy);
  if (outcome == Step::kAccurate) transition_.acceptance += std::min(1.0, weight);

  int halvings = 0;
  while (outcome == Step::kInaccurate && halvings < kMaxHalvings) {
    outcome = Integrate(end, step, ++halvings, trial_);
  }
  if (outcome == Step::kExcluded) return false;
  if (outcome == Step::kInaccurate || std::abs(trial_.energy - initial_energy_) > kDivergence) {
    transition_.divergent = true;
    return false;
  }
  for (int fewer = halvings - 1; fewer >= 0; --fewer) {
    if (Integrate(trial_, -step, fewer, reverse_) != Step::kInaccurate) {
      transition_.cut_short = true;
      return false;
    }
  }
  if (halvings > 0) weight = std::exp(initial_energy_ - trial_.energy);
  std::swap(end, trial_);
  if (visited_ != nullptr) visited_->push_back(end.point);

  const bool first = weight_ == 0;
  weight_ += weight;
  if (first || random_->Uniform() * weight_ < weight) {
    candidate_ = end.point;
    candidate_energy_ = end.energy;
  }
  return true;
}

// Whether 2^halvings leapfrog steps cover `step` within the tolerance. The range of the energy is
// the same in both directions, which makes the answer reversible.
Nuts::Step Nuts::Integrate(Phase& from, double step, int halvings, Phase& to) {
  const double tolerance = halvings < kMaxHalvings ? kEnergyTolerance : kDivergence;
  const int steps = 1 << halvings;
  const double half = step / (2 * steps);
  const size_t size = from.momentum.size();
  const double* const scales = metric_->diagonal() ? metric_->factor().data() : nullptr;
  double lowest = from.energy;
  double highest = from.energy;
  for (int done = 0; done < steps; ++done) {
    if (execution_->stopped()) return Step::kInaccurate;
    KickAndDrift((done == 0 ? from : to).arrays(), half, scales, size, to.arrays());
    if (scales == nullptr) metric_->Move(2 * half, to.momentum, to.point.position);
    to.point.log_density = density_.Evaluate(to.point.position, to.point.gradient, *execution_);
    ++transition_.gradients;
    if (scales == nullptr) metric_->WhitenGradient(to.point.gradient, to.force);
    to.energy =
        Kick(to.point.gradient.data(), half, scales, size, to.arrays()) - to.point.log_density;
    if (!std::isfinite(to.energy)) {
      return density_.Excludes(to.point.position) ? Step::kExcluded : Step::kInaccurate;
    }
    lowest = std::min(lowest, to.energy);
    highest = std::max(highest, to.energy);
    if (highest - lowest > tolerance) return Step::kInaccurate;
  }
  return Step::kAccurate;
}

// Appends `next`, whose vectors it may take.
bool Nuts::Join(Subtree& subtree, Subtree& next) {
  const size_t size = subtree.first.size();
  subtree.sum.resize(size);
  const bool turns = MakesUTurn(subtree.momenta(), next.momenta(), size, subtree.sum.data());
  subtree.last.swap(next.is_leaf ? next.first : next.last);
  subtree.is_leaf = false;
  return !turns;
}

}  // namespace steelyard
