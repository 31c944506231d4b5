// The tail of a set of importance weights, as in Pareto-smoothed importance sampling (Vehtari et
// al., arXiv:1507.02646).
#pragma once

#include <span>

namespace steelyard {

// A generalised Pareto distribution.
struct Pareto {
  // The weights' variance is finite below 0.5. Infinite if there is too little of a tail to tell.
  double k;
  double sigma;

  double Quantile(double p) const;
};

// From the excesses of the largest weights over the next, sorted upwards.
Pareto FitPareto(std::span<const double> excesses);

double LogSumExp(std::span<const double> logs);

}  // namespace steelyard
