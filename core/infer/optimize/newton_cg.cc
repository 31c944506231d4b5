#include "core/infer/optimize/newton_cg.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/simd/arrays.h"

namespace steelyard {
namespace {

// A hierarchy has few distinct curvatures once its coordinates are scaled, and needs some tens.
constexpr int kMostConjugateSteps = 1000;
// In whitened coordinates. Differences of gradients cannot tell less from none.
constexpr double kLeastResolvedCurvature = 1e-8;

// A variance's error goes as the square of this.
constexpr double kFineTolerance = 1e-4;

struct Solution {
  std::vector<double> x;
  bool converged = false;
  // The last that was tried. The flattest directions are left till last.
  std::vector<double> direction = {};
};

// Solves H x = b in the whitened coordinates of a peak, with H minus the Hessian, until the
// residual is this part of b. It stops early at a direction that does not curve down.
Solution SolveAt(const LogDensity& density, const Peak& peak, std::vector<double> b,
                 double tolerance, const Execution& execution) {
  const Metric& metric = peak.curvature.metric;
  Solution solution{std::vector<double>(b.size())};
  std::vector<double>& direction = solution.direction = b;
  std::vector<double> residual = std::move(b), product(residual.size());
  const double goal = tolerance * tolerance * SquaredNorm(residual);
  std::array<Point, 2> sides;
  double squared = SquaredNorm(residual);
  for (int step = 0; step < kMostConjugateSteps && squared > goal; ++step) {
    const double length2 = SquaredNorm(direction);
    const double reach = kRoughDifferenceStep / std::sqrt(length2);
    for (size_t k = 0; k < sides.size(); ++k) {
      sides[k].position = peak.point.position;
      metric.Move(k == 0 ? -reach : reach, direction, sides[k].position);
      sides[k].Evaluate(density, execution);
      if (!sides[k].possible() || execution.stopped()) return solution;
    }
    AddScaled(-1, sides[1].gradient, sides[0].gradient);
    // The product is this, over twice the reach.
    metric.WhitenGradient(sides[0].gradient, product);
    const double curvature = Dot(direction, product) / (2 * reach);
    if (!(curvature > kLeastResolvedCurvature * length2)) {
      if (step == 0) solution.x = direction;
      return solution;
    }
    AddScaled(squared / curvature, direction, solution.x);
    AddScaled(-squared / curvature / (2 * reach), product, residual);
    const double before = std::exchange(squared, SquaredNorm(residual));
    product = residual;
    AddScaled(squared / before, direction, product);
    direction.swap(product);
  }
  solution.converged = squared <= goal;
  return solution;
}

// The first of ever shorter parts of a whitened step that does not lose height, if any.
std::optional<Point> StepFrom(const LogDensity& density, const Peak& peak,
                              std::span<const double> step, const Execution& execution) {
  constexpr int kMostHalvings = 30;
  const double rounding = 1e-13 * (1 + std::abs(peak.point.log_density));
  for (int halvings = 0; halvings < kMostHalvings; ++halvings) {
    Point trial{.position = peak.point.position};
    peak.curvature.metric.Move(std::ldexp(1.0, -halvings), step, trial.position);
    trial.Evaluate(density, execution);
    if (trial.log_density >= peak.point.log_density - rounding) return trial;
  }
  return std::nullopt;
}

}  // namespace

Peak PolishWithoutHessian(const LogDensity& density, Peak rough, const Execution& execution) {
  constexpr int kMostNewtonSteps = 100;
  // The point is then within 1e-4 sd of the peak.
  constexpr double kLastGain = 5e-9;
  constexpr double kStepTolerance = 1e-2;
  Peak peak = std::move(rough);
  peak.converged = false;
  for (int round = 0; round < kMostNewtonSteps && !peak.converged && !execution.stopped();
       ++round) {
    peak.curvature = DiagonalCurvature(density, peak.point, peak.curvature.metric, execution);
    std::vector<double> slope(density.size());
    peak.curvature.metric.WhitenGradient(peak.point.gradient, slope);
    const Solution step = SolveAt(density, peak, slope, kStepTolerance, execution);
    peak.converged = step.converged && Dot(slope, step.x) / 2 < kLastGain;
    std::optional<Point> next = StepFrom(density, peak, step.x, execution);
    if (!next) break;
    peak.point = *std::move(next);
  }
  return peak;
}

std::optional<double> VarianceAt(const LogDensity& density, const Peak& peak, size_t coordinate,
                                 const Execution& execution) {
  std::vector<double> unit(density.size());
  unit[coordinate] = 1;
  const Solution column = SolveAt(density, peak, std::move(unit), kFineTolerance, execution);
  if (!column.converged) return std::nullopt;
  return column.x[coordinate] * peak.curvature.metric.Covariance(coordinate, coordinate);
}

// A random right-hand side has a part in every direction, so it has no solution if one is flat.
std::optional<size_t> FindLooseCoordinate(const LogDensity& density, const Peak& peak,
                                          const Execution& execution) {
  Random random(0, Purpose::kStart);
  std::vector<double> side(density.size());
  for (double& value : side) value = random.Normal();
  const Solution solution = SolveAt(density, peak, std::move(side), kFineTolerance, execution);
  if (solution.converged) return std::nullopt;
  return std::ranges::max_element(solution.direction, {}, [](double x) { return std::abs(x); }) -
         solution.direction.begin();
}

}  // namespace steelyard
