#include "core/infer/nuts/nuts.h"

#include <utility>

namespace steelyard {

Nuts::Nuts(const LogDensity& density) : integrator_(density), subtrees_(kMaxTreeDepth) {}

Transition Nuts::Move(const Metric& metric, double step_size, Random& random,
                      const Execution& execution, Point& point, std::vector<Point>* visited,
                      double last_kinetic_energy) {
  random_ = &random;
  visited_ = visited;
  integrator_.Begin(metric, step_size, point, last_kinetic_energy, random, execution, forward_);
  backward_ = forward_;
  whole_.first = forward_.momentum;
  whole_.is_leaf = true;

  int depth = 0;
  double energy = forward_.energy;
  double whole_weight = 1;
  bool was_forward = true;
  while (depth < kMaxTreeDepth) {
    const bool forward = random.Bits() % 2 == 0;
    if (forward != std::exchange(was_forward, forward) && !whole_.is_leaf)
      whole_.first.swap(whole_.last);
    weight_ = 0;
    Subtree& added = subtrees_[depth];
    if (!Build(depth, forward, added)) break;
    ++depth;
    // Favouring the new half moves the chain further, and leaves the density invariant.
    if (weight_ >= whole_weight || random.Uniform() * whole_weight < weight_) {
      std::swap(point, candidate_);
      energy = candidate_energy_;
    }
    whole_weight += weight_;
    if (!Join(whole_, added)) break;
  }
  Transition transition = integrator_.transition();
  transition.depth = depth;
  transition.energy = energy;
  return transition;
}

bool Nuts::Build(int depth, bool forward, Subtree& subtree) {
  if (depth == 0) return AddLeaf(forward, subtree);
  Subtree& next = subtrees_[depth - 1];
  return Build(depth - 1, forward, subtree) && Build(depth - 1, forward, next) &&
         Join(subtree, next);
}

bool Nuts::AddLeaf(bool forward, Subtree& leaf) {
  Phase& end = forward ? forward_ : backward_;
  if (!integrator_.Advance(forward, end)) return false;
  if (visited_ != nullptr) visited_->push_back(end.point);
  leaf.first = end.momentum;
  leaf.is_leaf = true;

  const bool first = weight_ == 0;
  const double weight = integrator_.WeightOf(end);
  weight_ += weight;
  if (first || random_->Uniform() * weight_ < weight) {
    candidate_ = end.point;
    candidate_energy_ = end.energy;
  }
  return true;
}

// Appends `next`, whose vectors it may take.
bool Nuts::Join(Subtree& subtree, Subtree& next) {
  const size_t size = subtree.first.size();
  subtree.sum.resize(size);
  // With many parameters, a plain sum misses every turn at some step sizes. With few, its slightly
  // longer trajectories mix better.
  const bool trapezoid = size > kManyParameters;
  const bool turns =
      MakesUTurn(subtree.momenta(), next.momenta(), trapezoid, size, subtree.sum.data());
  subtree.last.swap(next.is_leaf ? next.first : next.last);
  subtree.is_leaf = false;
  return !turns;
}

}  // namespace steelyard
