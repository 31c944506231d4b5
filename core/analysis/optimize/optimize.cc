#include "core/analysis/optimize/optimize.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "core/analysis/checks/model_checks.h"
#include "core/analysis/initial_point.h"
#include "core/analysis/optimize/laplace.h"
#include "core/analysis/posterior.h"
#include "core/infer/counting_density.h"
#include "core/infer/optimize/maximize.h"

namespace steelyard {
namespace {

constexpr int kDefaultStarts = 8;
constexpr int kMostStarts = 10'000;
// The Hessian takes the cube of this in time.
constexpr size_t kMostOptimized = 1000;
// With more parameters, the covariance would not fit in a message that stock clients accept.
constexpr size_t kMostWithCovariance = 500;

// A `start` says what size its parameter is, until the curvature says more.
Metric FirstScales(const Posterior& posterior, const Point& start) {
  const Parameters& parameters = posterior.model().parameters();
  std::vector<double> scales(posterior.size(), 1.0);
  for (size_t i = 0; i < scales.size(); ++i) {
    const bool unbounded = std::isinf(parameters.min(i)) && std::isinf(parameters.max(i));
    if (unbounded && start.position[i] != 0 && posterior.model().info().parameters(i).has_start()) {
      scales[i] = std::abs(start.position[i]);
    }
  }
  return {scales.size(), std::move(scales)};
}

// Even starts begin from the `start` values. Odd ones leave them: for the prior where it is
// proper, and otherwise for somewhere about the same size.
absl::StatusOr<Point> StartOfMaximization(const Posterior& posterior, int number, Random& random,
                                          const Execution& execution) {
  const Model& model = posterior.model();
  const bool all_given = CountStarts(model) == posterior.size();
  if (number == 0 || (number % 2 == 0 && !all_given)) {
    return InitialPoint(posterior, true, random, execution);
  }
  if (number % 2 == 1) return InitialPoint(posterior, false, random, execution);
  ASSIGN_OR_RETURN(Point point, InitialPoint(posterior, true, random, execution));
  point.position = FirstScales(posterior, point).Scaled(0.5).Draw(point.position, random);
  point.Evaluate(posterior, execution);
  if (!point.possible()) return BadInput("the posterior vanishes there");
  return point;
}

absl::StatusOr<Peak> HighestPeak(const Posterior& posterior, const LogDensity& counted, int starts,
                                 uint64_t seed, const Execution& execution) {
  const MaximizeOptions rough =
      PreciseMaximization(posterior.size(), posterior.size() <= kMaxDenseMetric);
  std::vector<absl::StatusOr<Peak>> peaks(starts);
  const auto climb = [&](size_t number) -> absl::StatusOr<Peak> {
    Random random(seed, Purpose::kStart, number);
    ASSIGN_OR_RETURN(const Point start, StartOfMaximization(posterior, number, random, execution));
    return Maximize(counted, start, FirstScales(posterior, start), rough, execution);
  };
  execution.For(starts, [&](size_t number) { peaks[number] = climb(number); });
  RETURN_IF_ERROR(execution.status());
  RETURN_IF_ERROR(peaks.front().status());

  // Of peaks that are equally high, as when labels can swap, the first is nearest the `start`.
  const Peak* best = &*peaks.front();
  for (const absl::StatusOr<Peak>& peak : peaks) {
    if (!peak.ok()) continue;
    const double margin = peak->converged && !best->converged ? -1e-6 : 1e-6;
    if (peak->point.log_density > best->point.log_density + margin) best = &*peak;
  }
  return *best;
}

void ReportEstimates(const Model& model, const Laplace& laplace, v1::Optimum& optimum) {
  const size_t size = laplace.point.size();
  for (size_t i = 0; i < size; ++i) {
    v1::Estimate& estimate = *optimum.add_parameters();
    estimate.set_name(model.info().parameters(i).name());
    estimate.set_value(laplace.point[i]);
    estimate.set_sd(std::sqrt(laplace.covariance[i * size + i]));
    estimate.set_at_bound(laplace.at_bound[i]);
  }
  if (size <= kMostWithCovariance) {
    optimum.mutable_covariance()->Add(laplace.covariance.begin(), laplace.covariance.end());
  }
}

}  // namespace

absl::StatusOr<v1::Optimum> Optimize(const Model& model, const v1::OptimizeOptions& options,
                                     const Execution& execution) {
  const size_t size = model.parameters().size();
  const int starts = options.has_starts() ? options.starts() : kDefaultStarts;
  if (size == 0) return BadInput("there is nothing to optimise: the model has no free parameter");
  if (size > kMostOptimized) {
    return OverLimit("optimize takes at most ", kMostOptimized, " parameters, not ", size);
  }
  if (starts < 1 || starts > kMostStarts) {
    return BadInput("starts must be from 1 to ", kMostStarts, ", not ", starts);
  }
  if (!v1::OptimizeOptions::Objective_IsValid(options.objective())) {
    return BadInput("unknown objective ", options.objective());
  }
  const Posterior posterior(model, options.objective() == v1::OptimizeOptions::ML
                                       ? Posterior::Form::kLikelihood
                                       : Posterior::Form::kPosterior);
  const CountingDensity counted(posterior);
  ASSIGN_OR_RETURN(const Peak peak,
                   HighestPeak(posterior, counted, starts, options.seed(), execution));
  const Laplace laplace =
      ApproximateAt(posterior, counted, peak, model.has_bank() ? kCheckDraws : kAuditDraws,
                    Random(options.seed(), Purpose::kSampling), execution);

  v1::Optimum optimum;
  optimum.set_converged(laplace.converged);
  optimum.set_log_likelihood(model.LogLikelihood(laplace.point, {}, execution));
  optimum.set_log_prior(model.parameters().LogPrior(laplace.point, {}));
  optimum.set_gradient_evaluations(counted.counts().gradients);
  ReportEstimates(model, laplace, optimum);
  for (const std::string& problem : laplace.problems) optimum.add_problems(problem);
  RETURN_IF_ERROR(CheckModel(model, laplace.point, laplace.draws, execution, optimum));
  RETURN_IF_ERROR(execution.status());
  optimum.set_ok(optimum.problems().empty());
  return optimum;
}

}  // namespace steelyard
