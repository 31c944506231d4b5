// Follows a density's ridge out along one coordinate, as a profile likelihood does. That finds a
// thin, curved tail, on which neither a chain nor a proposal that was fitted to it is likely to
// land.
#pragma once

#include <cstddef>
#include <vector>

#include "core/infer/evidence/mixture.h"

namespace steelyard {

// Components along the ridge, from where coordinate `index` is `edge` outwards, for as long as the
// log-density stays above `lowest`. None if that is not well beyond the edge. A tail like that of
// `bulk` costs one gradient.
std::vector<Component> FollowRidge(const LogDensity& density, const Component& bulk, size_t index,
                                   double edge, double lowest, const Execution& execution);

// A component of unit weight with the curvature at a point, for a proposal that lacks one there.
Component ComponentAt(const LogDensity& density, const Point& point, const Metric& neighbour,
                      const Execution& execution);

}  // namespace steelyard
