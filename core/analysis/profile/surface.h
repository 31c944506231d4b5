// What is known of a profile: its best fit, its grid, and the branches that lead to them.
//
// The other parameters may have several peaks, and the highest can change along the profile. Each
// is a branch, which is followed over the grid for as long as it beats what is there.
#pragma once

#include <span>
#include <vector>

#include "core/analysis/profile/bounded_fit.h"

namespace steelyard {

// Fits that differ by less than this in log-likelihood are the same one.
inline constexpr double kSameHeight = 1e-6;

struct ProfileAxis {
  size_t parameter;
  // The values are in increasing order.
  std::vector<double> values;
};

struct IntervalEnd {
  // The fit at this end of the interval.
  Solution solution;
  double value;
  bool at_bound;
};

class Surface {
 public:
  // `first.possible()` must hold. The fit and the execution must outlive the surface.
  Surface(const BoundedFit& fit, std::vector<ProfileAxis> axes, const Solution& first,
          const Execution& execution);

  const Solution& best() const { return best_; }
  // The last axis varies fastest.
  const std::vector<Solution>& cells() const { return cells_; }
  // The parameters that a cell holds.
  std::vector<Held> HeldAt(size_t cell) const;
  double DeltaChi2(const Solution& solution) const;

  void Follow(const Solution& branch);

  // The farthest value of a parameter, in the direction of `sign`, at which -2 Delta log L is
  // `sigmas` squared. It lies at most `reach` from the best fit.
  IntervalEnd FindEnd(size_t parameter, double sign, double sigmas, double reach) const;

 private:
  Solution Fit(const Solution& from, size_t parameter, double value) const;
  IntervalEnd Cross(Solution inside, size_t parameter, double limit, double sigmas) const;

  const BoundedFit& fit_;
  const Execution& execution_;
  std::vector<ProfileAxis> axes_;
  Solution best_;
  std::vector<Solution> cells_;
  std::vector<Solution> branches_;
};

}  // namespace steelyard
