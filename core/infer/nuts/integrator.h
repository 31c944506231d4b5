// Follows the Hamiltonian trajectory of one transition.
//
// A step that changes the energy too much is redone as 2, 4, 8... shorter steps, and is kept if the
// same choice would be made going back (as in WALNUTS, arXiv:2506.18746). So one step size serves
// both the mouth and the neck of a funnel, and where no step needs it, it costs nothing. A
// transition diverges only when the shortest steps fail too. A step into a region that the density
// excludes by design ends the trajectory, and is no divergence.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "core/base/random.h"
#include "core/infer/density.h"
#include "core/infer/metric.h"
#include "core/infer/nuts/leapfrog.h"

namespace steelyard {

// Beyond this many parameters, their errors add up to limit the step long before stability does,
// and their trajectories all turn at about one time.
inline constexpr size_t kManyParameters = 100;

// The statistics of Stan's CSV format.
struct Transition {
  double acceptance = 0;
  double step_size = 0;
  int depth = 0;
  int gradients = 0;
  bool divergent = false;
  // It ended at a halved step that could not be retraced, which shorter steps would have spared.
  bool cut_short = false;
  double energy = 0;
};

// Momenta and forces are in whitened coordinates, where the mass is 1.
struct Phase {
  PhaseArrays arrays() { return {point.position.data(), momentum.data(), force.data()}; }

  Point point;
  std::vector<double> momentum;
  std::vector<double> force;
  double energy = 0;
};

class SymplecticIntegrator {
 public:
  // A kick, a drift, a new gradient and another kick, each for its part of a step.
  struct Stage {
    double first_kick;
    double drift;
    double last_kick;
  };

  explicit SymplecticIntegrator(const LogDensity& density);

  // Sets `start` to `point`, which has its gradient, with a new momentum. That is independent of
  // the last if `last_kinetic_energy` is 0.
  void Begin(const Metric& metric, double step_size, const Point& point, double last_kinetic_energy,
             Random& random, const Execution& execution, Phase& start);

  // Moves `end` one step on, or back if not `forward`. False if the trajectory must end instead.
  bool Advance(bool forward, Phase& end);

  // The density of a phase, relative to the start's.
  double WeightOf(const Phase& phase) const { return std::exp(initial_energy_ - phase.energy); }

  // Of the steps so far. The depth is left to the caller, and the energy is the start's.
  Transition transition() const;

 private:
  enum class Outcome : uint8_t { kAccurate, kInaccurate, kExcluded };

  Outcome Integrate(Phase& from, double step, int halvings, Phase& to);
  void TakeStep(Phase& from, double step, Phase& to);

  const LogDensity& density_;
  std::span<const Stage> stages_;
  Phase trial_, reverse_;

  // Of the transition under way.
  const Metric* metric_ = nullptr;
  const Execution* execution_ = nullptr;
  double initial_energy_ = 0;
  Transition transition_;
  int steps_ = 0;
};

}  // namespace steelyard
