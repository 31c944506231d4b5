// Learning a metric, from draws or from the curvature at a point. Each estimate is made in the
// whitened coordinates of an initial metric, so that none depends on the parameters' units.
#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <algorithm>
#include <cmath>

#include "core/infer/metric.h"

namespace steelyard {
namespace {

// Differences were taken at the right scale if the whitened Hessian is within this of the identity,
// or if its rough diagonal is within this factor of it.
constexpr double kSettledHessian = 0.3, kSettledFactor = 10;

using Eigen::MatrixXd;
using Eigen::VectorXd;

// In whitened coordinates, a direction with less curvature than this counts as flat.
constexpr double kLeastCurvature = 1e-4;
// Beyond this, a difference spans too much of the peak to be believed.
constexpr double kMostCurvature = 1e6;

std::span<double> ColumnSpan(MatrixXd& matrix, size_t column) {
  return {matrix.col(column).data(), static_cast<size_t>(matrix.rows())};
}

// The metric whose covariance is root root' in the whitened coordinates of `initial`.
Metric Compose(const Metric& initial, const MatrixXd& root) {
  const size_t size = initial.size();
  const Eigen::HouseholderQR<MatrixXd> qr(root.transpose());
  MatrixXd lower = MatrixXd(qr.matrixQR().triangularView<Eigen::Upper>()).transpose();
  MatrixXd product = MatrixXd::Zero(size, size);
  for (size_t j = 0; j < size; ++j) {
    initial.Move(lower(j, j) < 0 ? -1 : 1, ColumnSpan(lower, j), ColumnSpan(product, j));
  }
  if (!product.allFinite() || !(product.diagonal().minCoeff() > 0)) return initial;
  std::vector<double> factor;
  for (size_t i = 0; i < size; ++i) {
    for (size_t j = 0; j <= i; ++j) factor.push_back(product(i, j));
  }
  return {size, std::move(factor)};
}

// One draw a column, less their mean.
struct Whitened {
  MatrixXd positions;
  MatrixXd gradients;
};

Whitened WhitenDraws(std::span<const Point> draws, const Metric& metric) {
  Whitened result{MatrixXd(metric.size(), draws.size()), MatrixXd(metric.size(), draws.size())};
  for (size_t k = 0; k < draws.size(); ++k) {
    std::ranges::copy(metric.Whiten(draws[k].position, draws[0].position),
                      result.positions.col(k).data());
    metric.WhitenGradient(draws[k].gradient, ColumnSpan(result.gradients, k));
  }
  result.positions.colwise() -= VectorXd(result.positions.rowwise().mean());
  result.gradients.colwise() -= VectorXd(result.gradients.rowwise().mean());
  return result;
}

Metric FitDiagonal(std::span<const Point> draws, const Metric& initial) {
  const Whitened raw = WhitenDraws(draws, Metric::Identity(initial.size()));
  std::vector<double> scales(initial.size());
  for (size_t i = 0; i < scales.size(); ++i) {
    const double scale = std::sqrt(raw.positions.row(i).norm() / raw.gradients.row(i).norm());
    scales[i] = std::isnormal(scale) ? scale : std::sqrt(initial.Covariance(i, i));
  }
  return {initial.size(), std::move(scales)};
}

// With G = Cov(gradient) and C = Cov(position), S = G^-1/2 (G^1/2 C G^1/2)^1/2 G^-1/2.
Metric FitDense(std::span<const Point> draws, const Metric& initial) {
  // The weight of the initial metric, in draws.
  constexpr double kInitialWeight = 0.1;
  const Whitened whitened = WhitenDraws(draws, initial);
  const MatrixXd prior = kInitialWeight * MatrixXd::Identity(initial.size(), initial.size());
  const Eigen::SelfAdjointEigenSolver<MatrixXd> outer(
      MatrixXd(whitened.gradients * whitened.gradients.transpose() + prior));
  const VectorXd spread = outer.eigenvalues().cwiseSqrt();
  const MatrixXd half = outer.eigenvectors() * spread.asDiagonal();
  const MatrixXd positions = whitened.positions * whitened.positions.transpose() + prior;
  const Eigen::SelfAdjointEigenSolver<MatrixXd> inner(
      MatrixXd(half.transpose() * positions * half));
  const MatrixXd inverse_half = outer.eigenvectors() * spread.cwiseInverse().asDiagonal();
  const MatrixXd quarter =
      inner.eigenvectors() * inner.eigenvalues().cwiseSqrt().cwiseSqrt().asDiagonal();
  return Compose(initial, inverse_half * quarter);
}

// Grows with the Fisher divergence of the whitened draws from a normal of the best overall scale.
double FisherDivergence(std::span<const Point> draws, const Metric& metric) {
  const Whitened whitened = WhitenDraws(draws, metric);
  return whitened.positions.norm() * whitened.gradients.norm();
}

// Minus the change of the whitened gradient for each unit of a whitened direction.
// Zero if the density vanishes there.
VectorXd HessianProduct(const LogDensity& density, const Point& at, const Metric& metric,
                        const VectorXd& direction, double step, const Execution& execution) {
  Point moved{.position = at.position};
  metric.Move(step, {direction.data(), metric.size()}, moved.position);
  moved.Evaluate(density, execution);
  VectorXd product = VectorXd::Zero(metric.size());
  if (!moved.possible()) return product;
  for (size_t i = 0; i < metric.size(); ++i) {
    moved.gradient[i] = (at.gradient[i] - moved.gradient[i]) / step;
  }
  metric.WhitenGradient(moved.gradient, {product.data(), metric.size()});
  return product;
}

// At least `step`, and well above the rounding of a large coordinate.
double DifferenceStep(const Point& at, const Metric& metric, size_t index, double step) {
  return std::max(step,
                  std::min(0.1, 1e-12 * std::abs(at.position[index] / metric.at(index, index))));
}

}  // namespace

Metric EstimateMetric(std::span<const Point> draws, const Metric& initial) {
  if (draws.size() < 4) return initial;
  if (initial.size() > 1 && initial.size() <= kMaxDenseMetric) {
    // The earlier draws have already shaped the initial metric, so only the later ones can judge.
    const auto early = draws.first(draws.size() * 2 / 3);
    const auto late = draws.subspan(early.size());
    if (FisherDivergence(late, FitDense(early, initial)) <
        FisherDivergence(late, FitDiagonal(early, initial))) {
      return FitDense(draws, initial);
    }
  }
  return FitDiagonal(draws, initial);
}

std::vector<Stretch> PrincipalAxes(std::span<const Point> draws) {
  const size_t size = draws.front().position.size();
  if (size == 0) return {};
  const Metric metric = FitDense(draws, Metric::Identity(size));
  MatrixXd covariance(size, size);
  for (size_t i = 0; i < size; ++i) {
    for (size_t j = 0; j < size; ++j) covariance(i, j) = metric.Covariance(i, j);
  }
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(covariance);
  std::vector<Stretch> axes;
  for (size_t k = 0; k < size; ++k) {
    const double* const direction = solver.eigenvectors().col(k).data();
    axes.push_back({std::sqrt(solver.eigenvalues()[k]), {direction, direction + size}});
  }
  return axes;
}

double UpdateMoments(std::span<const Point> points, std::span<const double> weights,
                     std::vector<double>& centre, Metric& metric) {
  // Points this much lighter than the heaviest would only cost time.
  constexpr double kNegligibleWeight = 1e-4;
  const size_t size = metric.size();
  const double least = kNegligibleWeight * std::ranges::max(weights);
  const size_t count = std::ranges::count_if(weights, [&](double w) { return w > least; });
  if (count == 0) return 0;
  MatrixXd z(size, count);
  VectorXd shares(count);
  for (size_t n = 0, k = 0; n < points.size(); ++n) {
    if (!(weights[n] > least)) continue;
    metric.Whiten(points[n].position, centre, ColumnSpan(z, k));
    shares[k++] = weights[n];
  }
  const double total = shares.sum();
  shares /= total;
  // With fewer effective points than a covariance needs, the old one prevails.
  const double kept = 1 / (1 + 1 / shares.squaredNorm() / (size + 3.0));
  shares *= 1 - kept;
  const VectorXd mean = z * shares;
  z = (z.colwise() - mean) * shares.cwiseSqrt().asDiagonal();
  if (!z.allFinite()) return total;
  metric.Move(1, {mean.data(), size}, centre);
  if (size > kMaxDenseMetric) {
    std::vector<double> scales = metric.factor();
    for (size_t i = 0; i < size; ++i) scales[i] *= std::sqrt(z.row(i).squaredNorm() + kept);
    metric = Metric(size, std::move(scales));
  } else {
    const MatrixXd covariance = z * z.transpose() + kept * MatrixXd::Identity(size, size);
    metric = Compose(metric, covariance.llt().matrixL());
  }
  return total;
}

Curvature DenseCurvature(const LogDensity& density, const Point& at, const Metric& initial,
                         const Differences& differences, const Execution& execution) {
  const size_t size = initial.size();
  MatrixXd products = MatrixXd::Zero(size, size);
  execution.For(size, [&](size_t j) {
    const VectorXd unit = VectorXd::Unit(size, j);
    const double step = DifferenceStep(at, initial, j, differences.step);
    VectorXd product = HessianProduct(density, at, initial, unit, step, execution);
    if (differences.central)
      product = (product + HessianProduct(density, at, initial, unit, -step, execution)) / 2;
    products.col(j) = product;
  });
  const MatrixXd hessian = (products + products.transpose()) / 2;
  if (!hessian.allFinite()) return {.metric = initial};

  // A unit diagonal keeps small eigenvalues accurate when the initial metric's scales are far off.
  constexpr double kLeastEigenvalue = 1e-8;
  const double least_curvature = 1 / (differences.widest * differences.widest);
  const VectorXd scales =
      hessian.diagonal().cwiseAbs().cwiseMax(least_curvature).cwiseSqrt().cwiseInverse();
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(
      MatrixXd(scales.asDiagonal() * hessian * scales.asDiagonal()));
  VectorXd spread(size);
  bool concave = hessian.diagonal().maxCoeff() < kMostCurvature;
  for (size_t i = 0; i < size; ++i) {
    const double length2 = scales.cwiseProduct(solver.eigenvectors().col(i)).squaredNorm();
    const double least = std::max(least_curvature * length2, kLeastEigenvalue);
    spread[i] = 1 / std::sqrt(std::max(std::abs(solver.eigenvalues()[i]), least));
    concave = concave && solver.eigenvalues()[i] > least;
  }
  const MatrixXd root = scales.asDiagonal() * solver.eigenvectors() * spread.asDiagonal();
  return {.metric = Compose(initial, root),
          .concave = concave,
          .settled =
              (hessian - MatrixXd::Identity(size, size)).cwiseAbs().maxCoeff() < kSettledHessian};
}

// For random signs v, the mean of (H v)_i^2 is the squared norm of H's row i.
Curvature DiagonalCurvature(const LogDensity& density, const Point& at, const Metric& initial,
                            const Execution& execution) {
  constexpr int kProbes = 6;
  const size_t size = initial.size();
  Random random(0, Purpose::kStart);
  VectorXd squares = VectorXd::Zero(size);
  Curvature result{.concave = true, .settled = true};
  for (int probe = 0; probe < kProbes; ++probe) {
    VectorXd signs(size);
    for (double& sign : signs) sign = random.Bits() % 2 == 0 ? 1 : -1;
    const VectorXd product =
        HessianProduct(density, at, initial, signs, kFineDifferenceStep, execution);
    squares += product.cwiseAbs2() / kProbes;
    result.concave = result.concave && product.dot(signs) > 0;
  }
  if (!squares.allFinite()) return {.metric = initial};
  std::vector<double> scales = initial.factor();
  for (size_t i = 0; i < size; ++i) {
    const double curvature = std::max(std::sqrt(squares[i]), kLeastCurvature);
    scales[i] /= std::sqrt(curvature);
    result.concave = result.concave && curvature > kLeastCurvature && curvature < kMostCurvature;
    result.settled = result.settled && curvature > 1 / kSettledFactor && curvature < kSettledFactor;
  }
  result.metric = Metric(size, std::move(scales));
  return result;
}

}  // namespace steelyard
