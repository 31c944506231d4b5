// The local maxima of a density along one coordinate.
//
// A coarse grid is bisected about each maximum and minimum that it does not resolve. So a smooth
// line costs little more than its grid, a peak is reached whatever its width, and a rugged line,
// such as a periodogram, is sampled as finely as each part of it needs.
#pragma once

#include <cstddef>
#include <vector>

#include "core/infer/density.h"

namespace steelyard {

struct LineScan {
  struct Maximum {
    double coordinate = 0;
    double log_density = 0;
    // The distance to the nearer neighbour on the grid.
    double width = 0;
    // No valley lies between it and the base.
    bool beside_base = false;
  };

  // Without the base itself.
  std::vector<Maximum> maxima = {};
  // The evaluations ran out before the line was resolved.
  bool unfinished = false;
};

// Along coordinate `index` through `base`, starting from these values of it.
LineScan ScanLine(const LogDensity& density, const Point& base, size_t index,
                  std::vector<double> grid, size_t most_evaluations, const Execution& execution);

}  // namespace steelyard
