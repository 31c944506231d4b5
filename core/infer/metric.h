// The shape of a density: a linear map x = L z from whitened coordinates z, in which the density
// is about a unit normal. L L' is the inverse mass matrix. L is lower triangular, or diagonal, or
// a diagonal times the stretching of a few directions.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "core/base/random.h"
#include "core/infer/density.h"

namespace steelyard {

// Beyond this many parameters, a dense metric costs more to learn and to apply than it saves.
inline constexpr size_t kMaxDenseMetric = 100;

struct Stretch {
  double factor = 1;
  // Of unit length, and at right angles to those of other stretches.
  std::vector<double> direction = {};
};

class Metric {
 public:
  Metric() = default;
  // `factor` holds L's diagonal, or its lower triangle by rows. Only a diagonal has stretches.
  Metric(size_t size, std::vector<double> factor, std::vector<Stretch> stretches = {})
      : size_(size), factor_(std::move(factor)), stretches_(std::move(stretches)) {}
  static Metric Identity(size_t size) { return {size, std::vector<double>(size, 1.0)}; }

  size_t size() const { return size_; }
  bool dense() const { return factor_.size() > size_; }
  bool diagonal() const { return !dense() && stretches_.empty(); }
  const std::vector<double>& factor() const { return factor_; }
  const std::vector<Stretch>& stretches() const { return stretches_; }
  // An element of the factor.
  double at(size_t row, size_t column) const;

  // x += scale L z.
  void Move(double scale, std::span<const double> z, std::span<double> x) const;
  // L' gradient: the gradient in whitened coordinates.
  void WhitenGradient(std::span<const double> gradient, std::span<double> whitened) const;
  // L^-1 (x - centre).
  std::vector<double> Whiten(std::span<const double> x, std::span<const double> centre) const;
  void Whiten(std::span<const double> x, std::span<const double> centre, std::span<double> z) const;
  // The squared norm of that: the Mahalanobis distance, squared.
  double SquaredDistance(std::span<const double> x, std::span<const double> centre) const;

  // A draw from the normal distribution of this shape, times `scale`.
  std::vector<double> Draw(std::span<const double> centre, Random& random, double scale = 1) const;

  // Of L.
  double LogDeterminant() const;
  // An element of L L'.
  double Covariance(size_t row, size_t column) const;
  Metric Scaled(double scale) const;

 private:
  // In place, by each factor or by its reciprocal.
  void ApplyStretches(bool inverse, std::span<double> z) const;

  size_t size_ = 0;
  std::vector<double> factor_;
  std::vector<Stretch> stretches_;
};

// The functions below return `initial` if the density tells them nothing.

// Solves S Cov(gradient) S = Cov(position) for S = L L' (arXiv:2603.18845), which is exact for a
// normal density from any size() + 1 draws. Directions that the draws do not span keep the shape
// of `initial`. The metric is dense only if that predicts held-out draws better than a diagonal.
Metric EstimateMetric(std::span<const Point> draws, const Metric& initial);

// The axes of the dense metric that EstimateMetric would fit to a few whitened coordinates.
std::vector<Stretch> PrincipalAxes(std::span<const Point> draws);

// Moves a centre and a metric to the mean and covariance of weighted points, and returns their
// total weight. The old ones count for a few points.
double UpdateMoments(std::span<const Point> points, std::span<const double> weights,
                     std::vector<double>& centre, Metric& metric);

// Steps of finite differences, in units of a metric. The fine one is exact to about its square.
// The rough one stays above the rounding of a Julian date that is known to 1e-5.
inline constexpr double kFineDifferenceStep = 1e-4;
inline constexpr double kRoughDifferenceStep = 1e-2;

struct Differences {
  // Takes twice as many gradients, and is exact to second order.
  bool central = false;
  double step = kFineDifferenceStep;
  // No scale grows by more than this factor, even where the density is flat.
  double widest = 100;
};

struct Curvature {
  // The inverse of minus the Hessian, with each eigenvalue made positive.
  Metric metric = {};
  // The log-density is known to curve down in every direction.
  bool concave = false;
  // `initial` was about right, so the finite differences were taken at the right scale.
  bool settled = false;
};

// From differences of gradients: one for each coordinate.
Curvature DenseCurvature(const LogDensity& density, const Point& at, const Metric& initial,
                         const Differences& differences, const Execution& execution);

// From a few random differences of gradients, whatever the size. `initial` must be diagonal.
Curvature DiagonalCurvature(const LogDensity& density, const Point& at, const Metric& initial,
                            const Execution& execution);

}  // namespace steelyard
