#include "core/infer/stand_in/stand_in.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

namespace steelyard {
namespace {

// A quarter turn, pi / 2, gives independent draws from a normal density. A little more makes
// them slightly anticorrelated, which helps the mean and costs the tails little.
constexpr double kShortestTime = 1.6;
constexpr double kLongestTime = 2.3;
constexpr int kStandInSteps = 12;

// Bounds the cost of a fit, which grows as the square of this.
constexpr size_t kMaxMonomials = 150;

void Monomials(std::span<const double> z, int degree, Eigen::VectorXd& monomials) {
  monomials[0] = 1;
  size_t last_degree = 0;
  size_t filled = 1;
  for (int power = 1; power <= degree; ++power) {
    const size_t this_degree = filled;
    // The monomials of the last degree in z[0] to z[i] come first, and number `count`.
    size_t count = 1;
    for (size_t i = 0; i < z.size(); ++i) {
      for (size_t k = 0; k < count; ++k) monomials[filled++] = z[i] * monomials[last_degree + k];
      count = count * (i + power) / (i + 1);
    }
    last_degree = this_degree;
  }
}

// One point a column. A slight ridge keeps the normal equations solvable.
Eigen::MatrixXd LeastSquares(const Eigen::MatrixXd& inputs, const Eigen::MatrixXd& outputs) {
  Eigen::MatrixXd normal = inputs * inputs.transpose();
  normal.diagonal().array() += 0.1;
  return normal.llt().solve(Eigen::MatrixXd(inputs * outputs.transpose())).transpose();
}

class StandInForce {
 public:
  explicit StandInForce(const StandIn& stand_in)
      : stand_in_(stand_in),
        near_(stand_in.centre.size()),
        monomials_(stand_in.coefficients.size() / near_.size()) {}

  // momentum += time * force(z).
  void Kick(double time, std::span<const double> z, std::span<double> momentum) {
    const size_t size = z.size();
    const double shrink = std::min(1.0, stand_in_.radius / std::sqrt(SquaredNorm(z)));
    for (size_t i = 0; i < size; ++i) {
      near_[i] = shrink * z[i];
      momentum[i] -= time * near_[i];
    }
    Monomials(near_, stand_in_.degree, monomials_);
    const double* coefficient = stand_in_.coefficients.data();
    for (const double monomial : monomials_) {
      const double push = time * monomial;
      for (size_t i = 0; i < size; ++i) momentum[i] += push * *coefficient++;
    }
  }

 private:
  const StandIn& stand_in_;
  std::vector<double> near_;
  Eigen::VectorXd monomials_;
};

struct Trajectory {
  std::vector<double> end;
  double step;
  double first_kinetic_energy;
  double last_kinetic_energy;
};

Trajectory Leapfrog(const StandIn& stand_in, std::span<const double> position, Random& random) {
  std::vector<double> z = stand_in.metric.Whiten(position, stand_in.centre);
  std::vector<double> momentum(z.size());
  for (double& value : momentum) value = random.Normal();
  const double first_kinetic_energy = SquaredNorm(momentum) / 2;

  const double step = std::lerp(kShortestTime, kLongestTime, random.Uniform()) / kStandInSteps;
  StandInForce force(stand_in);
  force.Kick(step / 2, z, momentum);
  for (int done = 1; done <= kStandInSteps; ++done) {
    for (size_t i = 0; i < z.size(); ++i) z[i] += step * momentum[i];
    force.Kick(done < kStandInSteps ? step : step / 2, z, momentum);
  }
  std::vector<double> end = stand_in.centre;
  stand_in.metric.Move(1, z, end);
  return {std::move(end), step, first_kinetic_energy, SquaredNorm(momentum) / 2};
}

}  // namespace

size_t MonomialCount(size_t size, int degree) {
  size_t count = 1;
  for (int power = 1; power <= degree; ++power) count = count * (size + power) / power;
  return count;
}

std::optional<StandIn> FitStandIn(std::span<const Point> points, const Metric& metric) {
  const size_t size = metric.size();
  const size_t training = points.size() * 3 / 4;
  const size_t held_out = points.size() - training;
  int most = 0;
  while (most < kMaxStandInDegree &&
         MonomialCount(size, most + 1) <= std::min(kMaxMonomials, training / 2)) {
    ++most;
  }
  if (most == 0) return std::nullopt;

  StandIn result{.centre = std::vector<double>(size), .metric = metric};
  for (const Point& point : points) {
    for (size_t i = 0; i < size; ++i) result.centre[i] += point.position[i] / points.size();
  }
  Eigen::MatrixXd inputs(MonomialCount(size, most), points.size());
  Eigen::MatrixXd outputs(size, points.size());
  Eigen::VectorXd monomials(inputs.rows());
  for (size_t k = 0; k < points.size(); ++k) {
    const std::vector<double> z = metric.Whiten(points[k].position, result.centre);
    result.radius = std::max(result.radius, std::sqrt(SquaredNorm(z)));
    Monomials(z, most, monomials);
    inputs.col(k) = monomials;
    metric.WhitenGradient(points[k].gradient, {outputs.col(k).data(), size});
    for (size_t i = 0; i < size; ++i) outputs(i, k) += z[i];
  }

  double least_error = kInfinity;
  for (int degree = 1; degree <= most; ++degree) {
    const size_t count = MonomialCount(size, degree);
    const Eigen::MatrixXd fit =
        LeastSquares(inputs.topLeftCorner(count, training), outputs.leftCols(training));
    const Eigen::MatrixXd predicted = fit * inputs.topRightCorner(count, held_out);
    const double error = (predicted - outputs.rightCols(held_out)).squaredNorm();
    if (!(error < least_error)) break;
    least_error = error;
    result.degree = degree;
  }
  if (result.degree == 0) return std::nullopt;
  const Eigen::MatrixXd fit =
      LeastSquares(inputs.topRows(MonomialCount(size, result.degree)), outputs);
  result.coefficients.assign(fit.data(), fit.data() + fit.size());
  return result;
}

std::vector<double> EndOfMove(const StandIn& stand_in, std::span<const double> position,
                              Random random) {
  return Leapfrog(stand_in, position, random).end;
}

Transition MoveOnStandIn(const StandIn& stand_in, const LogDensity& density, bool with_gradient,
                         Random& random, const Execution& execution, Point& point) {
  Trajectory trajectory = Leapfrog(stand_in, point.position, random);
  const double energy = trajectory.first_kinetic_energy - point.log_density;
  Point proposal{.position = std::move(trajectory.end)};
  proposal.gradient.resize(with_gradient ? density.size() : 0);
  proposal.log_density = density.Evaluate(proposal.position, proposal.gradient, execution);
  const double new_energy = trajectory.last_kinetic_energy - proposal.log_density;
  Transition transition{
      .acceptance = std::isfinite(new_energy) ? std::min(1.0, std::exp(energy - new_energy)) : 0,
      .step_size = trajectory.step,
      .gradients = with_gradient ? 1 : 0,
      .energy = energy};
  if (random.Uniform() < transition.acceptance) {
    point = std::move(proposal);
    transition.energy = new_energy;
  }
  return transition;
}

}  // namespace steelyard
