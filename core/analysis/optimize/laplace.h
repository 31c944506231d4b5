// From a peak in the unconstrained space to a best fit in the user's parameters, with errors.
//
// An optimum on a bound lies at infinity in the unconstrained space. Such parameters are pinned
// there, and the rest are polished and given their errors with the pinned ones held fixed.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/analysis/posterior.h"
#include "core/infer/optimize/maximize.h"

namespace steelyard {

// The Hessian takes the cube of this in time.
inline constexpr size_t kMostWithHessian = 1000;

struct Laplace {
  std::vector<double> point = {};
  // Of the objective.
  double height = -kInfinity;
  std::vector<bool> at_bound = {};
  // NaN for a pinned parameter, and for all if the search did not converge.
  std::vector<double> sds = {};
  // Likewise, by rows. Empty beyond kMostWithHessian parameters, as the draws are.
  std::vector<double> covariance = {};
  // Draws from the approximation. Empty if it did not converge.
  std::vector<std::vector<double>> draws = {};
  bool converged = false;
  std::vector<std::string> problems = {};
  std::vector<std::string> cautions = {};
};

// Polishes a rough peak. `density` is the posterior, or counts its evaluations.
Laplace ApproximateAt(const Posterior& posterior, const LogDensity& density, const Peak& peak,
                      size_t draws, Random random, const Execution& execution);

// The same beyond kMostWithHessian parameters. Members of large blocks get no errors.
Laplace ApproximateLargeAt(const Posterior& posterior, const LogDensity& density, const Peak& rough,
                           const Execution& execution);

}  // namespace steelyard
