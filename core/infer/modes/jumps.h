// Moves for a density with several modes, or with a tail that local moves seldom reach. Each
// leaves the density invariant, however poorly its mixture fits.
#pragma once

#include <vector>

#include "core/infer/evidence/mixture.h"
#include "core/infer/nuts/nuts.h"

namespace steelyard {

// Independence Metropolis-Hastings moves, from one proposal.
struct Jumps {
  Mixture proposal = {};
  // In each iteration.
  int count = 0;

  // Returns the part of them that were accepted. After one, `point` has no gradient.
  double Move(const LogDensity& density, Random& random, const Execution& execution,
              Point& point) const;
};

// NUTS with a metric and a step size for each mode. A transition draws its mode k with the
// probability r_k(x), that mode's part of `regions` at its start x, and its end y is accepted with
// the probability min(1, r_k(y) / r_k(x)). NUTS is reversible, so that keeps detailed balance.
struct ModalNuts {
  struct Tuning {
    Metric metric = {};
    double step_size = 0;
  };

  Mixture regions = {};
  // One for each component.
  std::vector<Tuning> tunings = {};

  Transition Move(Nuts& nuts, Random& random, const Execution& execution, Point& point) const;
};

}  // namespace steelyard
