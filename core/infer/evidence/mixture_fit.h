// Mixtures that are fitted to the draws of a density. `bulk` was fitted to all of them.
#pragma once

#include <span>
#include <vector>

#include "core/infer/evidence/mixture.h"

namespace steelyard {

// Moves `start` to the mean and covariance of the points.
Component FitComponent(std::span<const Point> points, Component start);

// A few slices along the coordinate in which the points fan out most. It costs next to nothing, and
// suits a mild funnel or skew.
Mixture FitSlices(std::vector<Point> points, const Component& bulk);

// Halves the points again and again, wherever two normals fit them clearly better than one. That
// follows a thin, curved ridge, and parts chains that lie in different places.
Mixture FitTree(std::vector<Point> points, const Component& bulk, const Execution& execution);

}  // namespace steelyard
