#include "core/analysis/profile/bounded_fit.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>

namespace steelyard {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// A fit ends when a step promises less than this. It puts an interval's end within 1e-9 sd, which
// leaves a wide margin for a Hessian that has gone stale.
constexpr double kLeastGain = 1e-9;
// Rounding can stop a fit sooner. It has still converged if a fresh Hessian promises less than
// this.
constexpr double kHarmlessGain = 1e-5;
constexpr int kMostSteps = 200;
constexpr int kMostHalvings = 30;
// The step of the finite differences that give the Hessian, in units of a parameter's scale.
constexpr double kDifferenceStep = 1e-4;
// The scaled Hessian's eigenvalues are raised to at least this, so that it is positive definite.
constexpr double kLeastEigenvalue = 1e-9;
// The usual constants of Armijo's condition and of Powell's damping (Nocedal and Wright).
constexpr double kArmijo = 1e-4, kPowell = 0.2;
// In units of its scale: a parameter this near a bound, with this little slope, rests there, and
// the step that tries to leave is long enough to gain more than kLeastGain.
constexpr double kResting = 1e-2, kStepFromBound = 0.03;
// Some tens of units in the last place.
constexpr double kRounding = 1e-14;

}  // namespace

double Solution::Scale(size_t parameter) const {
  return 1 / std::sqrt((*curvature)(parameter, parameter));
}

// The state of one call of Maximize.
class BoundedFit::Ascent {
 public:
  Ascent(const BoundedFit& fit, const Solution& from, std::span<const Held> held)
      : fit_(fit), at_(from), curvature_(*from.curvature), held_(held) {}

  Solution Run() {
    if (!MoveHeld()) return {};
    bool fresh = false;
    at_.converged = false;
    for (int step = 0; step < kMostSteps && !fit_.execution_.stopped(); ++step) {
      const VectorXd move = NewtonStep(VectorXd::Zero(at_.point.size()));
      const double gain = at_.gradient.dot(move) - move.dot(curvature_ * move) / 2;
      const bool done = std::abs(gain) < kLeastGain;
      if (done ? LeaveBound() : SearchLine(move)) {
        fresh = false;
        continue;
      }
      at_.converged = done || (fresh && std::abs(gain) < kHarmlessGain);
      if (done || fresh) break;
      fit_.MeasureCurvature(at_, curvature_.diagonal().cwiseSqrt().cwiseInverse());
      curvature_ = *at_.curvature;
      fresh = true;
    }
    at_.curvature = std::make_shared<const MatrixXd>(std::move(curvature_));
    return std::move(at_);
  }

 private:
  bool IsHeld(size_t i) const { return std::ranges::count(held_, i, &Held::parameter) > 0; }

  Solution Try(const VectorXd& point) const {
    return fit_.Evaluate(point.cwiseMax(fit_.min_).cwiseMin(fit_.max_));
  }

  // The step to the peak of the quadratic model within the bounds, given the held parameters'
  // part of it. This is the primal active-set method, so the model rises all the way.
  VectorXd NewtonStep(VectorXd step) const {
    const VectorXd low = fit_.min_ - at_.point;
    const VectorXd high = fit_.max_ - at_.point;
    std::vector<int> moving;
    for (int i = 0; i < step.size(); ++i) {
      const bool pressed = at_.gradient[i] > 0 ? high[i] <= 0 : low[i] >= 0;
      if (!IsHeld(i) && !pressed) moving.push_back(i);
    }
    while (!moving.empty()) {
      const VectorXd slope = (at_.gradient - curvature_ * step)(moving);
      const VectorXd scales = curvature_.diagonal()(moving).cwiseSqrt().cwiseInverse();
      const MatrixXd scaled =
          scales.asDiagonal() * curvature_(moving, moving) * scales.asDiagonal();
      const VectorXd more = scales.cwiseProduct(scaled.ldlt().solve(scales.cwiseProduct(slope)));
      double share = 1;
      size_t blocked = moving.size();
      for (size_t k = 0; k < moving.size(); ++k) {
        const double room = (more[k] > 0 ? high : low)[moving[k]] - step[moving[k]];
        if (more[k] == 0 || room / more[k] >= share) continue;
        share = std::max(room / more[k], 0.0);
        blocked = k;
      }
      step(moving) += share * more;
      if (blocked == moving.size()) break;
      // Exactly, so that the next step finds it on the bound.
      step[moving[blocked]] = (more[blocked] > 0 ? high : low)[moving[blocked]];
      moving.erase(moving.begin() + blocked);
    }
    return step;
  }

  // Takes the held parameters to their values, and the others to where they should then peak.
  bool MoveHeld() {
    VectorXd plain = at_.point;
    for (const auto& [i, value] : held_) {
      if (value < fit_.min(i) || value > fit_.max(i)) return false;
      plain[i] = value;
    }
    if (plain == at_.point) return at_.possible();
    const VectorXd step = NewtonStep(plain - at_.point);
    VectorXd predicted = at_.point + step;
    for (const auto& [i, value] : held_) predicted[i] = value;
    Solution trial = Try(predicted);
    // Far from a quadratic, the prediction can be worse than none.
    const double promised = at_.gradient.dot(step) - step.dot(curvature_ * step) / 2;
    if (!(trial.value - at_.value > promised - 1 - std::abs(promised))) {
      if (Solution other = Try(plain); other.value > trial.value) trial = std::move(other);
    }
    if (!trial.possible()) return false;
    Accept(std::move(trial));
    return true;
  }

  bool SearchLine(const VectorXd& move) {
    const double slope = at_.gradient.dot(move);
    const double rounding = kRounding * (1 + std::abs(at_.value));
    double share = 1;
    for (int halving = 0; halving < kMostHalvings && share * slope > kLeastGain; ++halving) {
      Solution trial = Try(at_.point + share * move);
      // The gradient still shows progress where the value is lost in rounding.
      const bool flatter = std::abs(trial.gradient.dot(move)) < slope / 2;
      if (trial.value > at_.value + (flatter ? -rounding : kArmijo * share * slope)) {
        Accept(std::move(trial));
        return true;
      }
      // The step shrinks to the peak of the parabola through both values, by a factor of 2 to 10.
      const double shortfall = at_.value + share * slope - trial.value;
      share *= trial.possible() ? std::clamp(share * slope / (2 * shortfall), 0.1, 0.5) : 0.5;
    }
    return false;
  }

  // A scatter that is added in quadrature has no slope at zero, even where the peak is elsewhere.
  // So this tries a small step inwards for each parameter that rests near a bound with no slope.
  bool LeaveBound() {
    for (int i = 0; i < at_.point.size(); ++i) {
      const double scale = 1 / std::sqrt(curvature_(i, i));
      const double inward = at_.point[i] - fit_.min(i) < fit_.max(i) - at_.point[i] ? 1 : -1;
      const double gap = inward * (at_.point[i] - (inward > 0 ? fit_.min(i) : fit_.max(i)));
      if (IsHeld(i) || gap > kResting * scale || std::abs(at_.gradient[i]) * scale > kResting)
        continue;
      Solution trial =
          Try(at_.point + kStepFromBound * inward * scale * VectorXd::Unit(at_.point.size(), i));
      if (!(trial.value > at_.value + kLeastGain)) continue;
      Accept(std::move(trial));
      return true;
    }
    return false;
  }

  // The BFGS update, with Powell's damping to keep it positive definite.
  void Accept(Solution next) {
    const VectorXd step = next.point - at_.point;
    const VectorXd expected = curvature_ * step;
    VectorXd change = at_.gradient - next.gradient;
    const double bend = step.dot(expected);
    if (step.dot(change) < kPowell * bend) {
      const double share = (1 - kPowell) * bend / (bend - step.dot(change));
      change = share * change + (1 - share) * expected;
    }
    MatrixXd updated = curvature_ + change * change.transpose() / step.dot(change) -
                       expected * expected.transpose() / bend;
    if (updated.allFinite() && updated.diagonal().minCoeff() > 0) curvature_ = std::move(updated);
    at_ = std::move(next);
  }

  const BoundedFit& fit_;
  Solution at_;
  MatrixXd curvature_;
  std::span<const Held> held_;
};

BoundedFit::BoundedFit(const Model& model, const ScalarFunction* dropped_priors,
                       const Execution& execution)
    : model_(model),
      dropped_priors_(dropped_priors),
      execution_(execution),
      min_(model.parameters().size()),
      max_(model.parameters().size()) {
  for (int i = 0; i < min_.size(); ++i) {
    const bool periodic = model.info().parameters(i).periodic();
    min_[i] = periodic ? -kInfinity : model.parameters().min(i);
    max_[i] = periodic ? kInfinity : model.parameters().max(i);
  }
}

std::vector<double> BoundedFit::Wrapped(const VectorXd& point) const {
  std::vector<double> wrapped(point.begin(), point.end());
  for (size_t i = 0; i < wrapped.size(); ++i) {
    const v1::ParameterInfo& info = model_.info().parameters(i);
    if (!info.periodic() || (point[i] >= info.min() && point[i] <= info.max())) continue;
    wrapped[i] = std::clamp(steelyard::Wrapped(point[i], info.min(), info.max() - info.min()),
                            info.min(), info.max());
  }
  return wrapped;
}

Solution BoundedFit::Evaluate(const VectorXd& point) const {
  const size_t size = point.size();
  Solution at{.point = point, .gradient = VectorXd::Zero(size)};
  std::vector<double> wrapped = Wrapped(point);
  VectorXd prior_gradient = VectorXd::Zero(size);
  const std::span<double> of_prior(prior_gradient.data(), dropped_priors_ == nullptr ? 0 : size);
  double log_prior = model_.parameters().LogPrior(wrapped, of_prior);
  if (log_prior == -kInfinity) {
    // A log-normal prior vanishes on its bound, and nowhere inside it.
    for (size_t i = 0; i < size; ++i) {
      if (point[i] == min(i)) wrapped[i] += std::max(1e-100, 1e-15 * std::abs(point[i]));
      if (point[i] == max(i)) wrapped[i] -= std::max(1e-100, 1e-15 * std::abs(point[i]));
    }
    log_prior = model_.parameters().LogPrior(wrapped, of_prior);
    if (log_prior == -kInfinity) return at;
  }
  ++evaluations_;
  double value = model_.LogLikelihood(wrapped, {at.gradient.data(), size}, execution_);
  if (dropped_priors_ != nullptr) {
    value += log_prior - dropped_priors_->Evaluate(wrapped, -1, of_prior);
    at.gradient += prior_gradient;
  }
  if (std::isfinite(value) && at.gradient.allFinite()) at.value = value;
  return at;
}

void BoundedFit::MeasureCurvature(Solution& at, VectorXd scales) const {
  // Each round corrects the scales by up to the first factor. Within the second, the differences
  // were good enough.
  constexpr double kMostRescaling = 1e3, kHarmlessRescaling = 30;
  constexpr int kMostRounds = 4;
  const int size = at.point.size();
  MatrixXd hessian(size, size);
  for (int round = 0; round < kMostRounds; ++round) {
    execution_.For(size, [&](size_t i) {
      // The second term keeps the step above the rounding of a value such as a Julian date.
      const double length = std::max(kDifferenceStep * scales[i], 1e-13 * std::abs(at.point[i]));
      hessian.col(i).setZero();
      for (const double step : {length, -length}) {
        const Solution near = Evaluate(at.point + step * VectorXd::Unit(size, i));
        if (!near.possible()) continue;
        hessian.col(i) = (at.gradient - near.gradient) / (near.point[i] - at.point[i]);
        break;
      }
    });
    const VectorXd measured = hessian.diagonal()
                                  .cwiseAbs()
                                  .cwiseSqrt()
                                  .cwiseInverse()
                                  .cwiseMax(scales / kMostRescaling)
                                  .cwiseMin(scales * kMostRescaling)
                                  .cwiseMin(max_ - min_);
    const bool settled =
        (measured.array() / scales.array()).log().abs().maxCoeff() < std::log(kHarmlessRescaling);
    scales = measured;
    if (settled) break;
  }
  MatrixXd scaled = scales.asDiagonal() * (hessian + hessian.transpose()) * scales.asDiagonal() / 2;
  // A parameter with no curvature at all moves by about its scale.
  for (int i = 0; i < size; ++i) {
    if (std::abs(scaled(i, i)) < kLeastEigenvalue) scaled(i, i) = 1;
  }
  const Eigen::SelfAdjointEigenSolver<MatrixXd> eigen(scaled);
  const MatrixXd axes = scales.cwiseInverse().asDiagonal() * eigen.eigenvectors();
  const VectorXd bends = eigen.eigenvalues().cwiseAbs().cwiseMax(kLeastEigenvalue);
  at.curvature = std::make_shared<const MatrixXd>(axes * bends.asDiagonal() * axes.transpose());
}

Solution BoundedFit::At(std::span<const double> point, std::span<const double> scales) const {
  Solution at = Evaluate(Eigen::Map<const VectorXd>(point.data(), point.size()));
  VectorXd first(point.size());
  for (size_t i = 0; i < point.size(); ++i) {
    const double guess = std::min(max(i) - min(i), std::max(std::abs(point[i]), 1.0)) / 100;
    first[i] = scales[i] > 0 && scales[i] < kInfinity ? scales[i] : guess;
  }
  MeasureCurvature(at, first);
  return at;
}

Solution BoundedFit::At(std::span<const double> point, const Solution& like) const {
  Solution at = Evaluate(Eigen::Map<const VectorXd>(point.data(), point.size()));
  at.curvature = like.curvature;
  return at;
}

Solution BoundedFit::Maximize(const Solution& from, std::span<const Held> held) const {
  return from.possible() ? Ascent(*this, from, held).Run() : Solution();
}

}  // namespace steelyard
