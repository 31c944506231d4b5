// The distinct peaks that a search has reached.
#pragma once

#include <cstddef>
#include <vector>

#include "core/infer/optimize/maximize.h"
#include "core/infer/optimize/normal_approximation.h"

namespace steelyard {

struct FoundPeak {
  // Where the maximisation ended.
  Peak top = {};
  // The same place if the density is about normal there. In a funnel, the top is far down the
  // neck, and this is where the probability lies.
  NormalApproximation normal = {};
  // Whether it is, as far as that was tested.
  bool smooth = false;
  // What ranks it: a log-density, or a lower bound on the log of its probability.
  double score = -kInfinity;

  // The log of its probability if it were normal, up to the constant that the ELBO omits too.
  double Laplace() const { return top.point.log_density + top.curvature.metric.LogDeterminant(); }
};

// Whether the density dips between two points, on the straight line.
bool HasValley(const Point& a, const Point& b, const LogDensity& density,
               const Execution& execution);

class PeakList {
 public:
  // The best first.
  const std::vector<FoundPeak>& peaks() const { return peaks_; }
  // With those too low to have been kept.
  int count() const { return count_; }

  // Whether a point lies on the slope of a known peak, as high as its curvature predicts.
  bool Explains(const Point& point) const;

  // False if it is a known peak, of which the better record is then kept.
  bool Add(FoundPeak peak, const LogDensity& density, const Execution& execution);

 private:
  std::vector<FoundPeak> peaks_;
  int count_ = 0;
};

}  // namespace steelyard
