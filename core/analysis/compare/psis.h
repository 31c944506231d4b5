// Leave-one-out cross-validation by Pareto-smoothed importance sampling: Vehtari, Simpson, Gelman,
// Yao and Gabry (arXiv:1507.02646).
#pragma once

#include <cstddef>
#include <span>

namespace steelyard {

struct LeftOut {
  // The log-density of an observation given the others, and given all the data.
  double elpd;
  double log_predictive;
  // The shape of the tail of the importance weights. Infinite if there is too little of it to tell.
  double pareto_k;
};

// From an observation's log-likelihood at each draw. `efficiency` is the draws' effective size
// over their number.
LeftOut LeaveOut(std::span<const double> log_likelihoods, double efficiency);

// The largest Pareto k at which this many draws give an estimate that can be trusted.
double ParetoLimit(size_t draws);

}  // namespace steelyard
