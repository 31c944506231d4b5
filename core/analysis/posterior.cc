#include "core/analysis/posterior.h"

#include <algorithm>
#include <cmath>

#include "absl/container/fixed_array.h"

namespace steelyard {

double Posterior::Evaluate(std::span<const double> position, std::span<double> gradient,
                           const Execution& execution) const {
  (gradient.empty() ? values_ : gradients_).fetch_add(1, std::memory_order_relaxed);
  const double value = Compute(position, gradient, execution);
  if (std::isfinite(value) &&
      std::ranges::all_of(gradient, [](double slope) { return std::isfinite(slope); })) {
    return value;
  }
  rejected_.fetch_add(1, std::memory_order_relaxed);
  std::ranges::fill(gradient, 0);
  return -kInfinity;
}

double Posterior::Compute(std::span<const double> position, std::span<double> gradient,
                          const Execution& execution) const {
  const Parameters& parameters = model_.parameters();
  absl::FixedArray<double, 1024> scratch(position.size() + gradient.size());
  const std::span<double> point(scratch.data(), position.size());
  const std::span<double> prior_gradient(scratch.data() + position.size(), gradient.size());

  const double log_jacobian = parameters.Constrain(position, point);
  const double log_prior = parameters.LogPrior(point, prior_gradient);
  if (!(log_prior > -kInfinity)) return -kInfinity;
  double value = model_.LogLikelihood(point, gradient, execution);
  if (form_ != Form::kLikelihood) {
    value += log_prior;
    for (size_t i = 0; i < gradient.size(); ++i) gradient[i] += prior_gradient[i];
  }
  if (!gradient.empty()) parameters.PullBack(position, gradient, form_ == Form::kDensity);
  return form_ == Form::kDensity ? value + log_jacobian : value;
}

std::vector<double> Posterior::Constrained(std::span<const double> position) const {
  std::vector<double> point(size());
  model_.parameters().Constrain(position, point);
  return point;
}

void Posterior::set_counts(const EvaluationCounts& counts) {
  gradients_ = counts.gradients;
  values_ = counts.values;
  rejected_ = counts.rejected;
}

int64_t RowsOfWork(const Model& model) {
  // A row of a Gaussian process costs at least as much as this many of a formula.
  constexpr int64_t kGaussianRow = 30;
  int64_t rows = 0;
  for (const v1::TermInfo& term : model.info().terms()) {
    rows += term.bank_rows() + term.data_rows() * (term.solver().empty() ? 1 : kGaussianRow);
  }
  return rows;
}

}  // namespace steelyard
