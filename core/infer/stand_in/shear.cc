#include "core/infer/stand_in/shear.h"

#include <Eigen/Cholesky>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

namespace steelyard {
namespace {

using Eigen::MatrixXd;

constexpr size_t kMostShears = 3;
// In sds. Each bend is a hyperbola, so a shear goes on in a straight line beyond the draws.
constexpr std::array<double, Shear::kTerms - 1> kBends = {-1.5, 0, 1.5};
// Twice the gain in log-likelihood that each coefficient must bring. By chance it brings 1, or more
// from draws that are correlated.
constexpr double kLeastShearGain = 3;

struct ShearTerms {
  ShearTerms(const Shear& shear, double coordinate) {
    const double u = values[0] = (coordinate - shear.centre) / shear.scale;
    slopes[0] = 1 / shear.scale;
    for (size_t k = 1; k < Shear::kTerms; ++k) {
      const double gap = u - kBends[k - 1];
      values[k] = std::sqrt(1 + gap * gap);
      slopes[k] = gap / values[k] / shear.scale;
    }
  }

  std::array<double, Shear::kTerms> values = {}, slopes = {};
};

// Bends for the sign 1, and straightens for -1. A gradient can only be straightened.
void ApplyShear(const Shear& shear, double sign, std::span<double> position,
                std::span<double> gradient) {
  const ShearTerms terms(shear, position[shear.axis]);
  double pull = 0;
  for (size_t i = 0; i < position.size(); ++i) {
    double offset = 0, slope = 0;
    for (size_t k = 0; k < Shear::kTerms; ++k) {
      offset += shear.coefficients[i * Shear::kTerms + k] * terms.values[k];
      slope += shear.coefficients[i * Shear::kTerms + k] * terms.slopes[k];
    }
    position[i] += sign * offset;
    if (!gradient.empty()) pull += slope * gradient[i];
  }
  if (!gradient.empty()) gradient[shear.axis] += pull;
}

// Below, a matrix has one draw a row, and its columns have the mean 0.
MatrixXd Regression(const MatrixXd& outputs, const MatrixXd& inputs) {
  return MatrixXd(inputs.transpose() * inputs).llt().solve(MatrixXd(inputs.transpose() * outputs));
}

double LogVolumeLeft(const MatrixXd& outputs, const MatrixXd& inputs) {
  const MatrixXd left = outputs - inputs * Regression(outputs, inputs);
  return MatrixXd(left.transpose() * left).llt().matrixLLT().diagonal().array().log().sum();
}

// The gain is Wilks' statistic, for what the other coordinates tell of the axis's bends.
std::optional<Shear> BestShear(std::span<const Point> draws) {
  const size_t count = draws.size(), size = draws.front().position.size();
  MatrixXd positions(count, size), terms(count, Shear::kTerms);
  for (size_t n = 0; n < count; ++n)
    positions.row(n) = Eigen::RowVectorXd::Map(draws[n].position.data(), size);
  const Eigen::RowVectorXd means = positions.colwise().mean();
  positions.rowwise() -= means;

  std::optional<Shear> best;
  double most_gain = kLeastShearGain * kBends.size() * size;
  for (size_t axis = 0; axis < size; ++axis) {
    Shear shear{axis, means[axis], positions.col(axis).norm() / std::sqrt(count)};
    for (size_t n = 0; n < count; ++n) {
      const ShearTerms at(shear, draws[n].position[axis]);
      terms.row(n) = Eigen::RowVectorXd::Map(at.values.data(), Shear::kTerms);
    }
    terms.rowwise() -= Eigen::RowVectorXd(terms.colwise().mean());
    const MatrixXd bends = terms.rightCols(kBends.size());
    const double gain = 2 * (static_cast<double>(count) - size) *
                        (LogVolumeLeft(bends, terms.col(0)) - LogVolumeLeft(bends, positions));
    MatrixXd coefficients = Regression(positions, terms);
    if (!(gain > most_gain) || !coefficients.allFinite()) continue;
    coefficients.col(axis).setZero();
    shear.coefficients.assign(coefficients.data(), coefficients.data() + coefficients.size());
    most_gain = gain;
    best = std::move(shear);
  }
  return best;
}

}  // namespace

std::vector<Shear> FitShears(std::span<const Point> draws) {
  std::vector<Shear> shears;
  std::vector<Point> straight(draws.begin(), draws.end());
  while (shears.size() < kMostShears) {
    std::optional<Shear> shear = BestShear(straight);
    if (!shear) break;
    for (Point& draw : straight) ApplyShear(*shear, -1, draw.position, {});
    shears.push_back(*std::move(shear));
  }
  return shears;
}

Point Straightened(std::span<const Shear> shears, Point point) {
  for (const Shear& shear : shears) ApplyShear(shear, -1, point.position, point.gradient);
  return point;
}

std::vector<double> Bent(std::span<const Shear> shears, std::span<const double> position) {
  std::vector<double> bent(position.begin(), position.end());
  for (size_t k = shears.size(); k-- > 0;) ApplyShear(shears[k], 1, bent, {});
  return bent;
}

double StraightDensity::Evaluate(std::span<const double> position, std::span<double> gradient,
                                 const Execution& execution) const {
  std::vector<double> bent = Bent(shears_, position);
  const double value = density_.Evaluate(bent, gradient, execution);
  for (const Shear& shear : shears_) ApplyShear(shear, -1, bent, gradient);
  return value;
}

}  // namespace steelyard
