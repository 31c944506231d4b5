#include "core/analysis/optimize/laplace.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/status.h"

namespace steelyard {
namespace {

// Changes of the objective that are smaller than this count as none.
constexpr double kNoChange = 1e-6;

// The posterior along some of its coordinates, with the rest held at `origin`.
class Slice : public LogDensity {
 public:
  Slice(const LogDensity& density, std::vector<double> origin, std::vector<size_t> moving)
      : density_(density), origin_(std::move(origin)), moving_(std::move(moving)) {}

  size_t size() const override { return moving_.size(); }

  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override {
    std::vector<double> whole(gradient.empty() ? 0 : origin_.size());
    const double value = density_.Evaluate(Expand(position), whole, execution);
    for (size_t k = 0; k < gradient.size(); ++k) gradient[k] = whole[moving_[k]];
    return value;
  }

  std::vector<double> Expand(std::span<const double> position) const {
    std::vector<double> whole = origin_;
    for (size_t k = 0; k < moving_.size(); ++k) whole[moving_[k]] = position[k];
    return whole;
  }

 private:
  const LogDensity& density_;
  std::vector<double> origin_;
  std::vector<size_t> moving_;
};

class Approximator {
 public:
  Approximator(const Posterior& posterior, const LogDensity& density, const Peak& peak,
               const Execution& execution)
      : posterior_(posterior),
        density_(density),
        parameters_(posterior.model().parameters()),
        execution_(execution),
        position_(peak.point.position),
        height_(peak.point.log_density),
        peak_(peak),
        moving_(position_.size()) {
    std::iota(moving_.begin(), moving_.end(), 0);
  }

  Laplace Run(size_t draws, Random& random) {
    constexpr int kPasses = 4;
    for (int pass = 0; pass < kPasses && !execution_.stopped(); ++pass) {
      const double before = height_;
      std::vector<size_t> moving;
      for (size_t i = 0; i < position_.size(); ++i) {
        if (!SettleOnBound(i)) moving.push_back(i);
      }
      const bool changed = moving != moving_ || height_ > before + kNoChange;
      if (pass > 0 && !changed) break;
      Polish(std::move(moving), changed);
    }
    Laplace result{.point = posterior_.Constrained(position_),
                   .at_bound = std::vector<bool>(position_.size(), true),
                   .covariance = std::vector<double>(position_.size() * position_.size(), kNaN)};
    for (const size_t i : moving_) result.at_bound[i] = false;
    ReportBounds(result);
    if (result.converged && !moving_.empty()) ReportErrors(draws, random, result);
    return result;
  }

 private:
  const std::string& Name(size_t i) const { return posterior_.model().info().parameters(i).name(); }

  double HeightWith(size_t i, double coordinate) const {
    std::vector<double> position = position_;
    position[i] = coordinate;
    return density_.Evaluate(position, {}, execution_);
  }

  // The way to the nearest bound, in the unconstrained space.
  double Outward(size_t i) const {
    const bool both = std::isfinite(parameters_.min(i)) && std::isfinite(parameters_.max(i));
    return both && position_[i] > 0 ? 1 : -1;
  }

  // Whether the optimum is on a bound of parameter i, which is then moved all but onto it. Next
  // to a bound the unconstrained gradient vanishes even if the optimum is elsewhere, so higher
  // ground further in is looked for first.
  bool SettleOnBound(size_t i) {
    if (std::isinf(parameters_.min(i)) && std::isinf(parameters_.max(i))) return false;
    const double outward = Outward(i);
    bool falls_inward = false;
    for (const double depth : {-5.0, 0.0, 2.0, 4.0, 7.0, 10.0, 15.0, 20.0}) {
      if (depth >= outward * position_[i]) break;
      const double height = HeightWith(i, outward * depth);
      if (height > height_ + kNoChange) {
        position_[i] = outward * depth;
        height_ = height;
        return false;
      }
      falls_inward = falls_inward || height < height_ - kNoChange;
    }
    for (const double push : {30.0, 10.0, 3.0}) {
      const double height = HeightWith(i, position_[i] + outward * push);
      if (height == -kInfinity) continue;
      if (!falls_inward || height < height_ - kNoChange) return false;
      position_[i] += outward * push;
      height_ = height;
      return true;
    }
    return false;
  }

  void Polish(std::vector<size_t> moving, bool afresh) {
    moving_ = std::move(moving);
    if (moving_.empty()) return;
    const Slice slice(density_, position_, moving_);
    Point start;
    for (const size_t i : moving_) start.position.push_back(position_[i]);
    start.Evaluate(slice, execution_);
    const Metric guess = afresh ? Metric::Identity(slice.size()) : peak_.curvature.metric;
    peak_ = Maximize(slice, start, guess, PreciseMaximization(slice.size(), true), execution_);
    position_ = slice.Expand(peak_.point.position);
    height_ = peak_.point.log_density;
  }

  void ReportBounds(Laplace& result) const {
    constexpr size_t kNamed = 5;
    result.converged = true;
    for (size_t i = 0; i < position_.size(); ++i) {
      if (!result.at_bound[i]) continue;
      const double low = parameters_.min(i), high = parameters_.max(i);
      const double bound = result.point[i] - low < high - result.point[i] ? low : high;
      const bool rising = HeightWith(i, position_[i] + 3 * Outward(i)) > height_ + 1000 * kNoChange;
      result.converged = result.converged && !rising;
      const double near = std::exchange(result.point[i], bound);
      if (!std::isfinite(posterior_.model().LogLikelihood(result.point, {}, execution_) +
                         parameters_.LogPrior(result.point, {}))) {
        result.point[i] = near;
      }
      if (result.problems.size() >= kNamed) continue;
      result.problems.push_back(
          rising ? Cat("The search did not converge: the objective rises without end as ", Name(i),
                       " nears ", bound, ". Bound it away from there, or sample with `fit`.")
                 : Cat("The optimum lies on the bound ", Name(i), " = ", bound, ", so ", Name(i),
                       " has no Laplace error and the others' errors hold it fixed. Widen the "
                       "prior if the bound is not physical, or sample with `fit`."));
    }
  }

  // Along a ridge, rounding or a quartic term can pass for curvature. Neither survives a change
  // of the differences' step.
  bool CurvatureIsReal(const Slice& slice) const {
    const Metric& metric = peak_.curvature.metric;
    if (!peak_.curvature.concave || !peak_.curvature.settled) return false;
    const Curvature again =
        DenseCurvature(slice, peak_.point, metric.Scaled(0.3), true, execution_);
    return again.concave &&
           std::abs(again.metric.LogDeterminant() - metric.LogDeterminant()) < 0.02;
  }

  // The parameter whose error is largest beside its value.
  const std::string& Loosest() const {
    const auto looseness = [&](size_t k) {
      return std::sqrt(peak_.curvature.metric.Covariance(k, k)) /
             (1 + std::abs(position_[moving_[k]]));
    };
    size_t loosest = 0;
    for (size_t k = 1; k < moving_.size(); ++k) {
      if (looseness(k) > looseness(loosest)) loosest = k;
    }
    return Name(moving_[loosest]);
  }

  void ReportErrors(size_t draws, Random& random, Laplace& result) const {
    const Slice slice(density_, position_, moving_);
    result.converged = peak_.converged && CurvatureIsReal(slice);
    if (!result.converged) {
      result.problems.push_back(
          Cat("The search did not converge: no single smooth peak was found, and ", Loosest(),
              " is the least well determined. Look for parameters that the data cannot tell "
              "apart, and for a kink or an edge in the likelihood; give a better `start`; or "
              "sample with `fit`."));
      return;
    }
    const Metric& metric = peak_.curvature.metric;
    std::vector<double> slopes(position_.size(), 1.0);
    parameters_.PullBack(position_, slopes, false);
    for (size_t k = 0; k < moving_.size(); ++k) {
      for (size_t l = 0; l <= k; ++l) {
        const size_t i = moving_[k], j = moving_[l];
        result.covariance[i * slopes.size() + j] = result.covariance[j * slopes.size() + i] =
            slopes[i] * slopes[j] * metric.Covariance(k, l);
      }
    }
    for (size_t draw = 0; draw < draws; ++draw) {
      result.draws.push_back(
          posterior_.Constrained(slice.Expand(metric.Draw(peak_.point.position, random))));
    }
  }

  const Posterior& posterior_;
  const LogDensity& density_;
  const Parameters& parameters_;
  const Execution& execution_;
  std::vector<double> position_;
  double height_;
  // In the coordinates that are not pinned, which `moving_` lists.
  Peak peak_;
  std::vector<size_t> moving_;
};

}  // namespace

MaximizeOptions PreciseMaximization(size_t size, bool dense) {
  // A round with a large Hessian is slow, and follows climbs without one that did the far part.
  const int rounds = size <= kMaxDenseMetric ? 60 : dense ? 5 : 20;
  return {.rounds = rounds, .tolerance = 1e-7, .polish = true, .dense = dense};
}

Laplace ApproximateAt(const Posterior& posterior, const LogDensity& density, const Peak& peak,
                      size_t draws, Random random, const Execution& execution) {
  return Approximator(posterior, density, peak, execution).Run(draws, random);
}

}  // namespace steelyard
