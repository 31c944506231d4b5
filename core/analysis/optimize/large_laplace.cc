// ApproximateAt, for a model whose Hessian is too large to store.

#include <algorithm>
#include <cmath>

#include <numbers>
#include <utility>
#include "core/analysis/optimize/laplace.h"
#include "core/base/text.h"
#include "core/infer/optimize/newton_cg.h"

namespace steelyard {
namespace {

// Each error takes as long as a step of Newton's method.
constexpr size_t kMostLargeErrors = 100;

// The density in coordinates v that fold at each bound, as Minuit's do: a parameter's distance from
// its bound goes as v^2, or between two as sin(v)^2. An optimum on a bound is then a peak like any
// other, however many parameters have one.
class Folded : public LogDensity {
 public:
  Folded(const Posterior& posterior, const LogDensity& density)
      : posterior_(posterior), parameters_(posterior.model().parameters()), density_(density) {
    for (size_t i = 0; i < size(); ++i) {
      if (parameters_.is_bounded(i)) bounded_.push_back(i);
    }
  }

  size_t size() const override { return density_.size(); }
  const std::vector<size_t>& bounded() const { return bounded_; }

  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override {
    const double value = density_.Evaluate(Unfolded(position), gradient, execution);
    for (size_t k = 0; k < bounded_.size() && !gradient.empty(); ++k)
      gradient[bounded_[k]] *= Slope(bounded_[k], position[bounded_[k]]);
    return value;
  }

  // In the posterior's own coordinates.
  std::vector<double> Unfolded(std::span<const double> position) const {
    std::vector<double> unfolded(position.begin(), position.end());
    for (const size_t i : bounded_) {
      const double v = OffTheFold(position[i]);
      unfolded[i] = 2 * std::log(std::abs(HasTwo(i) ? std::tan(v) : v)) - posterior_.offset(i);
    }
    return unfolded;
  }

  Peak Fold(const Peak& rough, const Execution& execution) const {
    Point point{.position = rough.point.position};
    std::vector<double> scales = rough.curvature.metric.factor();
    for (const size_t i : bounded_) {
      const double root = std::exp((point.position[i] + posterior_.offset(i)) / 2);
      point.position[i] = OffTheFold(HasTwo(i) ? std::atan(root) : root);
      // A scale that is too small only takes a few more probes to mend.
      scales[i] =
          std::max(std::min(scales[i], 1.0) / std::abs(Slope(i, point.position[i])), kLeastScale);
    }
    point.Evaluate(*this, execution);
    return {std::move(point), {Metric(size(), std::move(scales))}};
  }

  // Of the posterior's coordinate by this one.
  double Slope(size_t i, double v) const {
    if (!parameters_.is_bounded(i)) return 1;
    return HasTwo(i) ? 4 / std::sin(2 * OffTheFold(v)) : 2 / OffTheFold(v);
  }

  // From the nearest fold, with its sign, in units of the coordinate's scale.
  double Gap(const Peak& peak, size_t i) const {
    const double v = OffTheFold(peak.point.position[i]);
    return (HasTwo(i) ? std::remainder(v, std::numbers::pi / 2) : v) /
           peak.curvature.metric.at(i, i);
  }

 private:
  static constexpr double kLeastScale = 1e-12;

  // On the fold itself the gradient would be zero times infinity.
  static double OffTheFold(double v) { return std::copysign(std::max(std::abs(v), 1e-100), v); }
  bool HasTwo(size_t i) const { return std::isfinite(parameters_.max(i) - parameters_.min(i)); }

  const Posterior& posterior_;
  const Parameters& parameters_;
  const LogDensity& density_;
  std::vector<size_t> bounded_;
};

// A fold that the density rises away from is a saddle, where Newton's method would stay. Moves off
// each of those, and returns whether there was one.
bool LeaveSaddles(const Folded& folded, Peak& peak, const Execution& execution) {
  // In units of a scale. At a saddle the whitened slope equals the gap, and at a peak it is 0.
  constexpr double kNearFold = 0.5, kRisingShare = 0.3;
  Point moved{.position = peak.point.position};
  for (const size_t i : folded.bounded()) {
    const double scale = peak.curvature.metric.at(i, i), gap = folded.Gap(peak, i);
    if (std::abs(gap) < kNearFold && peak.point.gradient[i] * scale / gap > kRisingShare)
      moved.position[i] += std::copysign(std::min(kNearFold * scale, 0.5), gap);
  }
  if (moved.position == peak.point.position) return false;
  moved.Evaluate(folded, execution);
  if (moved.possible()) peak.point = std::move(moved);
  return true;
}

Peak PolishFolded(const Folded& folded, Peak peak, const Execution& execution) {
  // Each probe can widen a scale a hundredfold.
  constexpr int kFirstProbes = 7, kMostPolishes = 6;
  for (int probe = 0; probe < kFirstProbes && !peak.curvature.settled; ++probe)
    peak.curvature = DiagonalCurvature(folded, peak.point, peak.curvature.metric, execution);
  LeaveSaddles(folded, peak, execution);
  for (int polish = 0; polish < kMostPolishes; ++polish) {
    peak = PolishWithoutHessian(folded, std::move(peak), execution);
    if (!LeaveSaddles(folded, peak, execution)) break;
    peak.converged = false;
  }
  return peak;
}

void ReportLargeBounds(const Posterior& posterior, const Folded& folded, const Peak& peak,
                       Laplace& result) {
  // The parameter is then within a two-hundredth of an sd of its bound.
  constexpr double kOnFold = 1e-2;
  std::vector<size_t> pinned;
  for (const size_t i : folded.bounded()) {
    result.at_bound[i] = std::abs(folded.Gap(peak, i)) < kOnFold;
    if (result.at_bound[i]) pinned.push_back(i);
  }
  if (pinned.empty()) return;
  result.cautions.push_back(
      Cat("The optimum lies on a bound of ", posterior.model().info().parameters(pinned[0]).name(),
          pinned.size() > 1 ? Cat(" and ", pinned.size() - 1, " more") : "",
          ", where there is no Laplace error, and the others' errors hold that fixed. Widen the "
          "prior if the bound is not physical, or sample with `fit`."));
}

// Returns the name of a parameter that the peak does not pin down, if there is one.
std::string ReportLargeErrors(const Posterior& posterior, const Folded& folded, const Peak& peak,
                              const Execution& execution, Laplace& result) {
  const Model& model = posterior.model();
  std::vector<size_t> chosen;
  for (size_t i = 0; i < result.point.size() && chosen.size() < kMostLargeErrors; ++i) {
    if (!result.at_bound[i] && !model.parameters().is_in_large_block(i)) chosen.push_back(i);
  }
  if (const std::optional<size_t> loose = FindLooseCoordinate(folded, peak, execution))
    return model.info().parameters(*loose).name();
  std::vector<std::optional<double>> variances(chosen.size());
  execution.For(chosen.size(),
                [&](size_t k) { variances[k] = VarianceAt(folded, peak, chosen[k], execution); });
  if (const auto loose = std::ranges::find(variances, std::optional<double>());
      loose != variances.end())
    return model.info().parameters(chosen[loose - variances.begin()]).name();
  const std::vector<double> slopes = posterior.Slopes(folded.Unfolded(peak.point.position));
  for (size_t k = 0; k < chosen.size(); ++k) {
    const size_t i = chosen[k];
    result.sds[i] = std::abs(slopes[i] * folded.Slope(i, peak.point.position[i])) *
                    std::sqrt(variances[k].value_or(kNaN));
  }
  result.cautions.push_back(Cat(
      "With over ", kMostWithHessian, " parameters, at most ", kMostLargeErrors,
      " get an error, and no member of a large `by` does",
      model.has_bank() ? "; nor is the bank audited" : "", ". Sample with `fit` for the rest."));
  return "";
}

}  // namespace

Laplace ApproximateLargeAt(const Posterior& posterior, const LogDensity& density, const Peak& rough,
                           const Execution& execution) {
  const Folded folded(posterior, density);
  const Peak peak = PolishFolded(folded, folded.Fold(rough, execution), execution);
  Laplace result{.point = posterior.Constrained(folded.Unfolded(peak.point.position)),
                 .height = peak.point.log_density,
                 .at_bound = std::vector<bool>(density.size()),
                 .sds = std::vector<double>(density.size(), kNaN)};
  std::string loose;
  if (peak.converged) {
    ReportLargeBounds(posterior, folded, peak, result);
    loose = ReportLargeErrors(posterior, folded, peak, execution, result);
  }
  result.converged = peak.converged && loose.empty();
  if (result.converged) return result;
  result.problems.push_back(
      Cat("The search did not converge: no single smooth peak was found",
          loose.empty() ? "" : Cat(", and ", loose, " is not determined"),
          ". A hierarchy has none if its posterior rises without end as a scale nears 0. Look also "
          "for parameters that the data cannot tell apart; or sample with `fit`."));
  return result;
}

}  // namespace steelyard
