#include "core/analysis/posterior.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "absl/container/fixed_array.h"
#include "core/model/blocks.h"

namespace steelyard {

class Posterior::Halves {
 public:
  Halves(const Posterior& posterior, std::span<const double> position, std::span<double> gradient)
      : parameters_(posterior.model_.parameters()),
        form_(posterior.form_),
        position_(position),
        gradient_(gradient),
        scratch_(position.size() + gradient.size()),
        log_jacobian_(parameters_.Constrain(position, point())),
        log_prior_(parameters_.LogPrior(point(), prior_gradient())) {}

  bool needs_likelihood() const { return log_prior_ > -kInfinity; }
  Evaluation likelihood() { return {point(), gradient_}; }

  double Finish(double value) {
    if (form_ != Form::kLikelihood) {
      value += log_prior_;
      for (size_t i = 0; i < gradient_.size(); ++i) gradient_[i] += prior_gradient()[i];
    }
    if (!gradient_.empty()) parameters_.PullBack(position_, gradient_, form_ == Form::kDensity);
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

  const Parameters& parameters_;
  const Form form_;
  const std::span<const double> position_;
  const std::span<double> gradient_;
  absl::FixedArray<double, 1024> scratch_;
  const double log_jacobian_;
  const double log_prior_;
};

double Posterior::Evaluate(std::span<const double> position, std::span<double> gradient,
                           const Execution& execution) const {
  Halves halves(*this, position, gradient);
  return halves.Finish(halves.needs_likelihood()
                           ? model_.LogLikelihood(halves.likelihood().point, gradient, execution)
                           : -kInfinity);
}

void Posterior::EvaluateTogether(std::span<Point> points, const Execution& execution) const {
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

std::vector<double> Posterior::Constrained(std::span<const double> position) const {
  std::vector<double> point(size());
  model_.parameters().Constrain(position, point);
  return point;
}

}  // namespace steelyard
