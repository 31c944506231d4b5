#include "core/analysis/posterior.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "absl/container/fixed_array.h"
#include "core/simd/arrays.h"

namespace steelyard {
namespace {

// Nearer to 0 than this, adding a coordinate's offset would lose digits that matter.
constexpr double kNearZero = 1e-3;

void Shift(std::span<const double> position, std::span<const double> offsets,
           std::span<double> shifted) {
  std::ranges::copy(position, shifted.begin());
  AddScaled(1, offsets, shifted);
}

}  // namespace

class Posterior::Halves {
 public:
  Halves(const Posterior& posterior, std::span<const double> position, std::span<double> gradient)
      : posterior_(posterior),
        form_(posterior.form_),
        position_(position),
        gradient_(gradient),
        scratch_(position.size() + gradient.size()),
        log_jacobian_(posterior.Constrain(position, point())),
        log_prior_(posterior.model_.parameters().LogPrior(point(), prior_gradient())) {}

  bool needs_likelihood() const { return log_prior_ > -kInfinity; }
  Evaluation likelihood() { return {point(), gradient_}; }

  double Finish(double value) {
    if (form_ != Form::kLikelihood) {
      value += log_prior_;
      AddScaled(1, prior_gradient(), gradient_);
    }
    if (!gradient_.empty()) posterior_.PullBack(position_, gradient_, form_ == Form::kDensity);
    if (form_ == Form::kDensity) value += log_jacobian_;
    if (std::isfinite(value) && AllFinite(gradient_)) return value;
    std::ranges::fill(gradient_, 0);
    return -kInfinity;
  }

 private:
  std::span<double> point() { return {scratch_.data(), position_.size()}; }
  std::span<double> prior_gradient() {
    return {scratch_.data() + position_.size(), gradient_.size()};
  }

  const Posterior& posterior_;
  const Form form_;
  const std::span<const double> position_;
  const std::span<double> gradient_;
  absl::FixedArray<double, 1024> scratch_;
  const double log_jacobian_;
  const double log_prior_;
};

Posterior::Posterior(const Model& model, Form form, Chart chart)
    : model_(model), form_(form), turns_(std::move(chart.turns)) {
  const Parameters& parameters = model.parameters();
  for (size_t i = 0; i < size() && chart.from_zero; ++i) {
    if (parameters.is_bounded(i) && !parameters.is_periodic(i) && parameters.min(i) < 0 &&
        parameters.max(i) > 0) {
      from_zero_.push_back(i);
    }
  }
  if (from_zero_.empty()) return;
  std::vector<double> of_zero(size());
  parameters.Unconstrain(std::vector<double>(size()), of_zero);
  offsets_.resize(size());
  for (const size_t i : from_zero_) offsets_[i] = of_zero[i];
}

double Posterior::Evaluate(std::span<const double> position, std::span<double> gradient,
                           const Execution& execution) const {
  const auto log_likelihood = [&](const Evaluation& at) {
    return model_.LogLikelihood(at.point, at.gradient, execution);
  };
  return EvaluateWith(log_likelihood, position, gradient);
}

double Posterior::EvaluateWith(absl::FunctionRef<double(const Evaluation&)> log_likelihood,
                               std::span<const double> position, std::span<double> gradient) const {
  Halves halves(*this, position, gradient);
  return halves.Finish(halves.needs_likelihood() ? log_likelihood(halves.likelihood())
                                                 : -kInfinity);
}

void Posterior::EvaluateTogether(std::span<Point> points, const Execution& execution) const {
  if (points_together() == 1) return LogDensity::EvaluateTogether(points, execution);
  std::deque<Halves> halves;
  std::vector<Evaluation> likelihoods;
  for (Point& point : points) {
    if (halves.emplace_back(*this, point.position, point.gradient).needs_likelihood())
      likelihoods.push_back(halves.back().likelihood());
  }
  model_.LogLikelihoods(likelihoods, execution);
  auto next = likelihoods.begin();
  for (size_t i = 0; i < points.size(); ++i) {
    points[i].log_density =
        halves[i].Finish(halves[i].needs_likelihood() ? (next++)->value : -kInfinity);
  }
}

bool Posterior::Excludes(std::span<const double> position) const {
  if (!model_.parameters().conditions()) return false;
  const std::vector<double> point = Constrained(position);
  return AllFinite(point) && !model_.parameters().MeetsConditions(point);
}

double Posterior::Constrain(std::span<const double> position, std::span<double> point) const {
  const Parameters& parameters = model_.parameters();
  if (!offsets_.empty()) Shift(position, offsets_, point);
  const double log_jacobian = parameters.Constrain(offsets_.empty() ? position : point, point);
  for (const size_t i : from_zero_) {
    if (!(std::abs(position[i]) < kNearZero)) continue;
    // The same map, written about its root.
    const double low = parameters.min(i), high = parameters.max(i);
    const double rise = std::expm1(position[i]);
    point[i] = std::isinf(low) ? -high * rise : rise / ((1 + rise) / high - 1 / low);
  }
  for (size_t i = 0; i < turns_.size(); ++i) {
    if (turns_[i] == 0) continue;
    const double low = parameters.min(i), high = parameters.max(i);
    point[i] = std::clamp(Wrapped(point[i] + turns_[i], low, high - low), low, high);
  }
  return log_jacobian;
}

std::vector<double> Posterior::Constrained(std::span<const double> position) const {
  std::vector<double> point(size());
  Constrain(position, point);
  return point;
}

std::vector<double> Posterior::Unconstrained(std::span<const double> point) const {
  const Parameters& parameters = model_.parameters();
  std::vector<double> position(point.begin(), point.end());
  for (size_t i = 0; i < turns_.size(); ++i) {
    if (turns_[i] == 0) continue;
    const double low = parameters.min(i), high = parameters.max(i);
    position[i] = std::clamp(Wrapped(point[i] - turns_[i], low, high - low), low, high);
  }
  parameters.Unconstrain(position, position);
  for (const size_t i : from_zero_) {
    position[i] -= offsets_[i];
    if (!(std::abs(position[i]) < kNearZero)) continue;
    const double low = parameters.min(i), high = parameters.max(i);
    const double to_high = std::log1p(-point[i] / high);
    position[i] = std::isinf(low) ? to_high : std::log1p(-point[i] / low) - to_high;
  }
  return position;
}

std::vector<double> Posterior::Slopes(std::span<const double> position) const {
  std::vector<double> slopes(size(), 1.0);
  PullBack(position, slopes, false);
  return slopes;
}

void Posterior::PullBack(std::span<const double> position, std::span<double> gradient,
                         bool add_jacobian) const {
  absl::FixedArray<double, 1024> shifted(offsets_.size());
  if (!offsets_.empty()) Shift(position, offsets_, shifted);
  model_.parameters().PullBack(offsets_.empty() ? position : shifted, gradient, add_jacobian);
}

}  // namespace steelyard
