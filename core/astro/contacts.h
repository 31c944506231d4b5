// When a body on a Keplerian orbit touches the limb of its star.
#pragma once

#include <array>

#include "absl/container/inlined_vector.h"

namespace steelyard {

// Lengths are in stellar radii.
struct TransitGeometry {
  double radius = 0;
  double axis = 0;
  double cos_i = 0;
  double e = 0;
  double sin_w = 0;
  double cos_w = 0;

  bool operator==(const TransitGeometry&) const = default;
};

// First and last phases, in turns from conjunction.
using Stretches = absl::InlinedVector<std::array<double, 2>, 4>;

// The times when the body hides some of the star, in order. They are cut at each contact and at the
// closest approach, so that the flux is smooth inside each.
Stretches StretchesInTransit(const TransitGeometry& geometry);

}  // namespace steelyard
