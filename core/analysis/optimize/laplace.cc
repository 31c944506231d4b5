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
// A coordinate that a polish takes this far towards a bound is probably on its way there.
constexpr double kRunaway = 8;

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
        moving_(position_.size()),
        scales_(position_.size()) {
    std::iota(moving_.begin(), moving_.end(), 0);
    KeepScales();
  }

  Laplace Run(size_t draws, Random& random) {
    constexpr int kPasses = 8;
    for (int pass = 0; pass < kPasses && !execution_.stopped(); ++pass) {
      const double before = height_;
      std::vector<size_t> moving;
      for (size_t i = 0; i < position_.size(); ++i) {
        if (!SettleOnBound(i)) moving.push_back(i);
      }
      const bool changed = moving != moving_ || height_ > before + kNoChange;
      if (pass > 0 && !changed && !peak_.abandoned) break;
      Polish(std::move(moving), changed, pass + 2 < kPasses);
    }
    const bool smooth = moving_.empty() || FindExactCurvature();
    Laplace result{.point = posterior_.Constrained(position_),
                   .height = height_,
                   .at_bound = std::vector<bool>(position_.size(), true),
                   .covariance = std::vector<double>(position_.size() * position_.size(), kNaN)};
    for (const size_t i : moving_) result.at_bound[i] = false;
    ReportBounds(result);
    if (result.converged && !moving_.empty()) ReportErrors(smooth, draws, random, result);
    for (size_t i = 0; i < position_.size(); ++i)
      result.sds.push_back(std::sqrt(result.covariance[i * position_.size() + i]));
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
    return both && position_[i] + posterior_.offset(i) > 0 ? 1 : -1;
  }

  // How far towards that bound a coordinate is.
  double Depth(size_t i, double coordinate) const {
    return Outward(i) * (coordinate + posterior_.offset(i));
  }

  // Whether the optimum is on a bound of parameter i, which is then moved all but onto it. Next
  // to a bound the unconstrained gradient vanishes even if the optimum is elsewhere, so higher
  // ground further in is looked for first.
  bool SettleOnBound(size_t i) {
    if (!parameters_.is_bounded(i)) return false;
    // A gap of 1e-52 of the range.
    constexpr double kDeepestProbe = 120;
    const double outward = Outward(i);
    bool falls_inward = false;
    for (int depth = -5; depth < std::min(Depth(i, position_[i]), kDeepestProbe);
         depth += depth < 0 || depth >= 10 ? 5 : 2) {
      const double coordinate = outward * depth - posterior_.offset(i);
      const double height = HeightWith(i, coordinate);
      if (height > height_ + kNoChange) {
        position_[i] = coordinate;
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

  void KeepScales() {
    for (size_t k = 0; k < moving_.size(); ++k) {
      const double scale = peak_.curvature.metric.at(k, k);
      scales_[moving_[k]] = parameters_.is_bounded(moving_[k]) ? std::min(scale, 1.0) : scale;
    }
  }

  // If `watchful`, it stops as soon as a coordinate runs towards a bound, which could take it a
  // thousand steps to reach.
  void Polish(std::vector<size_t> moving, bool afresh, bool watchful) {
    moving_ = std::move(moving);
    peak_.abandoned = false;
    if (moving_.empty()) return;
    const Slice slice(density_, position_, moving_);
    Point start;
    std::vector<double> scales;
    for (const size_t i : moving_) {
      start.position.push_back(position_[i]);
      scales.push_back(scales_[i]);
    }
    start.Evaluate(slice, execution_);
    // A round with a large Hessian is slow, and follows a search without one that did the far part.
    MaximizeOptions options{.rounds = slice.size() <= kMaxDenseMetric ? 60 : 8,
                            .tolerance = std::max(1e-7, step_ * step_ / 10),
                            .polish = true,
                            .step = step_};
    options.abandon = [&](const Point& point) {
      for (size_t k = 0; k < moving_.size() && watchful; ++k) {
        const size_t i = moving_[k];
        if (parameters_.is_bounded(i) &&
            Depth(i, point.position[k]) > Depth(i, position_[i]) + kRunaway)
          return true;
      }
      return false;
    };
    const Metric initial =
        afresh ? Metric(slice.size(), std::move(scales)) : peak_.curvature.metric;
    peak_ = Maximize(slice, start, initial, options, execution_);
    position_ = slice.Expand(peak_.point.position);
    height_ = peak_.point.log_density;
    KeepScales();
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
      std::vector<std::string>& remarks = rising ? result.problems : result.cautions;
      if (remarks.size() >= kNamed) continue;
      remarks.push_back(
          rising ? Cat("The search did not converge: the objective rises without end as ", Name(i),
                       " nears ", bound, ". Bound it away from there, or sample with `fit`.")
                 : Cat("The optimum lies on the bound ", Name(i), " = ", bound, ", so ", Name(i),
                       " has no Laplace error and the others' errors hold it fixed. Widen the "
                       "prior if the bound is not physical, or sample with `fit`."));
    }
  }

  // Along a ridge, rounding or a quartic term can pass for curvature. Neither survives a change
  // of the differences' step. This is the change in the log of the peak's volume.
  double CurvatureDoubt() const {
    const Metric& metric = peak_.curvature.metric;
    if (!peak_.converged || !peak_.curvature.concave || !peak_.curvature.settled) return kInfinity;
    const Curvature again = DenseCurvature(Slice(density_, position_, moving_), peak_.point,
                                           metric.Scaled(0.3), {true, step_}, execution_);
    return again.concave ? std::abs(again.metric.LogDeterminant() - metric.LogDeterminant())
                         : kInfinity;
  }

  // Fine differences are the most exact, unless they are lost in the rounding of a number such as a
  // Julian date. So longer ones are tried while the curvature is in doubt. False if it always is.
  bool FindExactCurvature() {
    constexpr double kExactDoubt = 1e-4, kMostDoubt = 0.02;
    double least_doubt = CurvatureDoubt();
    Peak best = peak_;
    for (const double step : {kRoughDifferenceStep, 10 * kRoughDifferenceStep}) {
      if (least_doubt < kExactDoubt * moving_.size()) break;
      step_ = step;
      Polish(moving_, !peak_.converged, false);
      const double doubt = CurvatureDoubt();
      if (doubt <= least_doubt) best = peak_;
      least_doubt = std::min(least_doubt, doubt);
    }
    peak_ = std::move(best);
    position_ = Slice(density_, position_, moving_).Expand(peak_.point.position);
    height_ = peak_.point.log_density;
    return least_doubt < kMostDoubt;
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

  void ReportErrors(bool smooth, size_t draws, Random& random, Laplace& result) const {
    const Slice slice(density_, position_, moving_);
    result.converged = smooth;
    if (!result.converged) {
      result.problems.push_back(
          Cat("The search did not converge: no single smooth peak was found, and ", Loosest(),
              " is the least well determined. Look for parameters that the data cannot tell "
              "apart, and for a kink or an edge in the likelihood; give a better `start`; or "
              "sample with `fit`."));
      return;
    }
    const Metric& metric = peak_.curvature.metric;
    const std::vector<double> slopes = posterior_.Slopes(position_);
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
  // Of every coordinate, as last measured.
  std::vector<double> scales_;
  double step_ = kFineDifferenceStep;
};

}  // namespace

Laplace ApproximateAt(const Posterior& posterior, const LogDensity& density, const Peak& peak,
                      size_t draws, Random random, const Execution& execution) {
  return Approximator(posterior, density, peak, execution).Run(draws, random);
}

}  // namespace steelyard
