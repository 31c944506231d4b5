// The arithmetic of NUTS on whole vectors. Each function makes one pass over its arrays, since with
// thousands of parameters they no longer fit the first cache.
#pragma once

#include <cstddef>
#include <span>

#include "core/base/random.h"

namespace steelyard {

// In whitened coordinates, where the mass is 1.
struct PhaseArrays {
  double* position;
  double* momentum;
  // The whitened gradient.
  double* force;
};

// The start of a stage under a diagonal metric: a kick and a drift, each for its time. `to` may be
// `from`. Without `scales`, the position is only copied.
void KickAndDrift(const PhaseArrays& from, double kick, double drift, const double* scales,
                  size_t size, const PhaseArrays& to);

// The end of a stage. Unless `scales` is null, it first sets the force from `gradient`. Returns the
// kinetic energy.
double Kick(const double* gradient, double kick, const double* scales, size_t size,
            const PhaseArrays& at);

// The momenta of a subtree, in the order in which it was built.
struct Momenta {
  const double* first;
  const double* last;
  const double* sum;
};

// Whether there is a U-turn over two subtrees together, or over either with the nearest point of
// the other, which catches a trajectory that has come full circle. Writes the sum of all the
// momenta, perhaps over that of `before`. With `trapezoid`, the test gives the ends half weight.
bool MakesUTurn(const Momenta& before, const Momenta& after, bool trapezoid, size_t size,
                double* sum);

// Independent standard normal values.
void DrawNormals(Random& random, std::span<double> values);

}  // namespace steelyard
