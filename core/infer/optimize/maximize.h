// Finding a peak of a log-density.
//
// Each round runs L-BFGS in the whitened coordinates of the last round's curvature, measures the
// curvature again, and takes Newton steps. So badly scaled problems converge, and to more digits
// than the log-density itself can resolve.
#pragma once

#include <functional>

#include "core/infer/density.h"
#include "core/infer/metric.h"

namespace steelyard {

struct MaximizeOptions {
  int rounds = 10;
  // Of L-BFGS, in each round.
  int iterations = 60;
  // Converged, once a Newton step is predicted to gain less than this in log-density.
  double tolerance = 0.02;
  // Goes on until the point and its curvature are as exact as rounding allows.
  bool polish = false;
  // Measures the whole Hessian, not only a scale for each coordinate.
  bool dense = true;
  // Of the differences that give the Hessian.
  double step = kFineDifferenceStep;
  // If set, ends the search at the first point on its way for which it is true.
  std::function<bool(const Point&)> abandon = nullptr;
};

struct Peak {
  Point point = {};
  Curvature curvature = {};
  bool converged = false;
  bool abandoned = false;
};

// `start` is possible and has its gradient; `initial` gives the scale of the first steps.
Peak Maximize(const LogDensity& density, const Point& start, const Metric& initial,
              const MaximizeOptions& options, const Execution& execution);

}  // namespace steelyard
