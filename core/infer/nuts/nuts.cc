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
  whole_ = {zeros, zeros, zeros};
  subtrees_.assign(kMaxTreeDepth, whole_);
}

Transition Nuts::Move(const Metric& metric, double step_size, Random& random,
                      const Execution& execution, Point& point, std::vector<Point>* visited) {
  metric_ = &metric;
  random_ = &random;
  execution_ = &execution;
  visited_ = visited;
  forward_.point = point;
  for (double& momentum : forward_.momentum) momentum = random.Normal();
  metric.WhitenGradient(point.gradient, forward_.force);
  initial_energy_ = forward_.energy = SquaredNorm(forward_.momentum) / 2 - point.log_density;
  backward_ = forward_;
  whole_.first = whole_.last = whole_.sum = forward_.momentum;
  transition_ = {.step_size = step_size, .energy = initial_energy_};
  leaves_ = 0;

  double whole_weight = 1;
  bool was_forward = true;
  while (transition_.depth < kMaxTreeDepth) {
    const bool forward = random.Bits() % 2 == 0;
    if (forward != std::exchange(was_forward, forward)) whole_.first.swap(whole_.last);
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
    for (size_t i = 0; i < end.momentum.size(); ++i) {
      subtree.first[i] = subtree.last[i] = subtree.sum[i] = end.momentum[i];
    }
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
Nuts::Step Nuts::Integrate(const Phase& from, double step, int halvings, Phase& to) {
  const double tolerance = halvings < kMaxHalvings ? kEnergyTolerance : kDivergence;
  const int steps = 1 << halvings;
  const double half = step / (2 * steps);
  const size_t size = from.momentum.size();
  double lowest = from.energy;
  double highest = from.energy;
  for (int done = 0; done < steps; ++done) {
    if (execution_->stopped()) return Step::kInaccurate;
    const Phase& source = done == 0 ? from : to;
    for (size_t i = 0; i < size; ++i) {
      to.momentum[i] = source.momentum[i] + half * source.force[i];
      to.point.position[i] = source.point.position[i];
    }
    metric_->Move(2 * half, to.momentum, to.point.position);
    to.point.log_density = density_.Evaluate(to.point.position, to.point.gradient, *execution_);
    ++transition_.gradients;
    metric_->WhitenGradient(to.point.gradient, to.force);
    double squares = 0;
    for (size_t i = 0; i < size; ++i) {
      to.momentum[i] += half * to.force[i];
      squares += to.momentum[i] * to.momentum[i];
    }
    to.energy = squares / 2 - to.point.log_density;
    if (!std::isfinite(to.energy)) {
      return density_.Excludes(to.point.position) ? Step::kExcluded : Step::kInaccurate;
    }
    lowest = std::min(lowest, to.energy);
    highest = std::max(highest, to.energy);
    if (highest - lowest > tolerance) return Step::kInaccurate;
  }
  return Step::kAccurate;
}

// Appends `next`, whose vectors it may take. Looks for a U-turn over the whole, and over each
// part with the nearest point of the other, which catches a trajectory that has come full circle.
bool Nuts::Join(Subtree& subtree, Subtree& next) {
  double whole_first = 0, whole_last = 0, left_first = 0, left_last = 0;
  double right_first = 0, right_last = 0;
  for (size_t i = 0; i < subtree.sum.size(); ++i) {
    const double left = subtree.sum[i] + next.first[i];
    const double right = subtree.last[i] + next.sum[i];
    const double whole = subtree.sum[i] += next.sum[i];
    whole_first += whole * subtree.first[i];
    whole_last += whole * next.last[i];
    left_first += left * subtree.first[i];
    left_last += left * next.first[i];
    right_first += right * subtree.last[i];
    right_last += right * next.last[i];
  }
  subtree.last.swap(next.last);
  return std::min({whole_first, whole_last, left_first, left_last, right_first, right_last}) > 0;
}

}  // namespace steelyard
