#include "core/infer/optimize/maximize.h"

#include <LBFGS.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace steelyard {
namespace {

class Maximizer {
 public:
  Maximizer(const LogDensity& density, const MaximizeOptions& options, const Execution& execution)
      : density_(density), options_(options), execution_(execution) {}

  Peak Run(const Point& start, const Metric& initial) {
    peak_ = {.point = start, .curvature = {.metric = initial}};
    // Rounds without a gain only rescale the differences, which soon settles if it ever does.
    const int patience = options_.polish ? 8 : 4;
    for (int round = 0, still = 0; round < options_.rounds && still < patience; ++round) {
      const double before = peak_.point.log_density;
      if (!peak_.converged) RunLbfgs();
      if (peak_.abandoned || execution_.stopped()) break;
      // A rough search that is stuck may have taken differences that were lost in rounding.
      const double step = still > 0 && !options_.polish ? kRoughDifferenceStep : options_.step;
      const Metric& last = peak_.curvature.metric;
      peak_.curvature = options_.dense ? DenseCurvature(density_, peak_.point, last,
                                                        {options_.polish, step}, execution_)
                                       : DiagonalCurvature(density_, peak_.point, last, execution_);
      peak_.converged = peak_.curvature.concave && NewtonGain(peak_.point) < options_.tolerance;
      if (peak_.converged && !options_.polish) break;
      if (options_.polish) TakeNewtonSteps();
      if (peak_.converged && peak_.curvature.settled) break;
      still = peak_.point.log_density - before < options_.tolerance ? still + 1 : 0;
    }
    return std::move(peak_);
  }

  // For LBFGS++: minus the log-density, in whitened coordinates about `origin_`.
  double operator()(const Eigen::VectorXd& z, Eigen::VectorXd& gradient) {
    const Metric& metric = peak_.curvature.metric;
    if (z.isZero(0)) {
      trial_ = origin_;
    } else {
      trial_.position = origin_.position;
      metric.Move(1, {z.data(), metric.size()}, trial_.position);
      trial_.Evaluate(density_, execution_);
      if (execution_.stopped() || (KeepIfHigher() && Finished())) throw Stop();
    }
    metric.WhitenGradient(trial_.gradient, {gradient.data(), metric.size()});
    gradient = -gradient;
    return -trial_.log_density;
  }

 private:
  // LBFGS++ has no other way to be told.
  struct Stop : std::runtime_error {
    Stop() : std::runtime_error("stop") {}
  };

  void RunLbfgs() {
    LBFGSpp::LBFGSParam<double> settings;
    settings.m = 12;
    settings.epsilon = 0;
    settings.epsilon_rel = 0;
    settings.max_iterations = options_.iterations;
    settings.linesearch = LBFGSpp::LBFGS_LINESEARCH_BACKTRACKING_WOLFE;
    settings.max_linesearch = 50;
    // The first step is one over the gradient's norm, which may be of any size.
    settings.min_step = 0;
    settings.max_step = kInfinity;
    origin_ = peak_.point;
    small_gains_ = 0;
    Eigen::VectorXd z = Eigen::VectorXd::Zero(density_.size());
    double value = 0;
    // A failed line search also throws. Either way, the highest point so far has been kept.
    try {
      LBFGSpp::LBFGSSolver<double, LBFGSpp::LineSearchBracketing>(settings).minimize(*this, z,
                                                                                     value);
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    } catch (const std::logic_error&) {    // NOLINT(bugprone-empty-catch)
    }
  }

  bool KeepIfHigher() {
    const double gain = trial_.log_density - peak_.point.log_density;
    if (!(gain > 0)) return false;
    // A gain that outgrows the last is a line search that is still lengthening its step.
    small_gains_ = gain < std::min(options_.tolerance, last_gain_) ? small_gains_ + 1 : 0;
    last_gain_ = gain;
    peak_.point = trial_;
    return true;
  }

  bool Finished() {
    peak_.abandoned = options_.abandon && options_.abandon(peak_.point);
    return peak_.abandoned || small_gains_ >= 2;
  }

  std::vector<double> NewtonStep(const Point& point) const {
    std::vector<double> step(density_.size());
    peak_.curvature.metric.WhitenGradient(point.gradient, step);
    return step;
  }

  double NewtonGain(const Point& point) const { return SquaredNorm(NewtonStep(point)) / 2; }

  // Judged by the gradient, which still points the way when the value is lost in rounding.
  void TakeNewtonSteps() {
    for (int step = 0; step < 8; ++step) {
      trial_.position = peak_.point.position;
      peak_.curvature.metric.Move(1, NewtonStep(peak_.point), trial_.position);
      trial_.Evaluate(density_, execution_);
      const double rounding = 1e-11 * (1 + std::abs(peak_.point.log_density));
      if (trial_.log_density < peak_.point.log_density - rounding ||
          !(NewtonGain(trial_) < NewtonGain(peak_.point))) {
        return;
      }
      peak_.point = trial_;
    }
  }

  const LogDensity& density_;
  const MaximizeOptions& options_;
  const Execution& execution_;
  Peak peak_;
  Point origin_;
  Point trial_;
  int small_gains_ = 0;
  double last_gain_ = 0;
};

}  // namespace

Peak Maximize(const LogDensity& density, const Point& start, const Metric& initial,
              const MaximizeOptions& options, const Execution& execution) {
  return Maximizer(density, options, execution).Run(start, initial);
}

}  // namespace steelyard
