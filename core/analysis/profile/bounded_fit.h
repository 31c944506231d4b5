// Maximising a likelihood in the user's own parameters, within their bounds, with some held.
//
// A profile is many such fits, each next to the last and many of them on a bound. In the
// unconstrained space a bound lies infinitely far away, and a fit that has reached it never leaves.
// So this is BFGS with an active set. Its Hessian covers the held parameters too, and so predicts
// how the others follow them: a quadratic likelihood takes one evaluation a fit.
#pragma once

#include <Eigen/Core>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/model/model.h"

namespace steelyard {

struct Held {
  size_t parameter;
  double value;
};

struct Solution {
  Eigen::VectorXd point = {};
  Eigen::VectorXd gradient = {};
  double value = -kInfinity;
  bool converged = false;
  // Approximates minus the Hessian, and is positive definite.
  std::shared_ptr<const Eigen::MatrixXd> curvature = nullptr;

  bool possible() const { return value > -kInfinity; }
  // How far one parameter can move with the others held.
  double Scale(size_t parameter) const;
};

// Thread-safe. The model and the execution must outlive it.
class BoundedFit {
 public:
  // Maximises the likelihood, wherever the prior does not vanish. If `dropped_priors` is not null,
  // the log-prior is added and the value of `dropped_priors` is subtracted.
  BoundedFit(const Model& model, const ScalarFunction* dropped_priors, const Execution& execution);

  // These bounds are infinite for a periodic parameter.
  double min(size_t parameter) const { return min_[parameter]; }
  double max(size_t parameter) const { return max_[parameter]; }
  int64_t gradient_evaluations() const { return evaluations_; }

  // A place to start from. `scales` are rough, and NaN where they are not known.
  Solution At(std::span<const double> point, std::span<const double> scales) const;
  // The same, with the curvature of another solution.
  Solution At(std::span<const double> point, const Solution& like) const;

  Solution Maximize(const Solution& from, std::span<const Held> held = {}) const;

  // With each periodic parameter back in its range.
  std::vector<double> Wrapped(const Eigen::VectorXd& point) const;

 private:
  class Ascent;

  Solution Evaluate(const Eigen::VectorXd& point) const;
  void MeasureCurvature(Solution& at, Eigen::VectorXd scales) const;

  const Model& model_;
  const ScalarFunction* dropped_priors_;
  const Execution& execution_;
  Eigen::VectorXd min_;
  Eigen::VectorXd max_;
  mutable std::atomic<int64_t> evaluations_ = 0;
};

}  // namespace steelyard
