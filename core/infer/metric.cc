#include "core/infer/metric.h"

#include <algorithm>
#include <cmath>

#include "absl/container/fixed_array.h"
#include "core/base/buffer.h"

namespace steelyard {

double Metric::at(size_t row, size_t column) const {
  if (!dense()) return row == column ? factor_[row] : 0;
  return column <= row ? factor_[row * (row + 1) / 2 + column] : 0;
}

void Metric::ApplyStretches(bool inverse, std::span<double> z) const {
  if (stretches_.empty()) return;
  const size_t count = stretches_.size();
  absl::FixedArray<const double*> directions(count);
  absl::FixedArray<double> parts(count);
  for (size_t k = 0; k < count; ++k) directions[k] = stretches_[k].direction.data();
  Dots(directions, z, parts.data());
  for (size_t k = 0; k < count; ++k)
    parts[k] *= (inverse ? 1 / stretches_[k].factor : stretches_[k].factor) - 1;
  AddScaled(parts.data(), directions, z);
}

void Metric::Move(double scale, std::span<const double> z, std::span<double> x) const {
  const double* row = factor_.data();
  if (diagonal()) return AddProducts(scale, factor_, z, x);
  if (!dense()) {
    const Scratch scratch(size_);
    const std::span<double> stretched(scratch.data(), size_);
    std::ranges::copy(z, stretched.begin());
    ApplyStretches(false, stretched);
    return AddProducts(scale, factor_, stretched, x);
  }
  for (size_t i = 0; i < size_; row += ++i) {
    double sum = 0;
    for (size_t j = 0; j <= i; ++j) sum += row[j] * z[j];
    x[i] += scale * sum;
  }
}

void Metric::WhitenGradient(std::span<const double> gradient, std::span<double> whitened) const {
  const double* row = factor_.data();
  if (!dense()) {
    SetProducts(factor_, gradient, whitened);
    return ApplyStretches(false, whitened);
  }
  for (size_t i = 0; i < size_; row += ++i) {
    const double slope = gradient[i];
    for (size_t j = 0; j < i; ++j) whitened[j] += row[j] * slope;
    whitened[i] = row[i] * slope;
  }
}

std::vector<double> Metric::Whiten(std::span<const double> x,
                                   std::span<const double> centre) const {
  std::vector<double> z(size_);
  Whiten(x, centre, z);
  return z;
}

double Metric::SquaredDistance(std::span<const double> x, std::span<const double> centre) const {
  absl::FixedArray<double, kMaxDenseMetric> z(size_);
  Whiten(x, centre, z);
  return SquaredNorm(z);
}

void Metric::Whiten(std::span<const double> x, std::span<const double> centre,
                    std::span<double> z) const {
  const double* row = factor_.data();
  if (!dense()) {
    for (size_t i = 0; i < size_; ++i) z[i] = (x[i] - centre[i]) / row[i];
    return ApplyStretches(true, z);
  }
  for (size_t i = 0; i < size_; row += ++i) {
    double rest = x[i] - centre[i];
    for (size_t j = 0; j < i; ++j) rest -= row[j] * z[j];
    z[i] = rest / row[i];
  }
}

std::vector<double> Metric::Draw(std::span<const double> centre, Random& random,
                                 double scale) const {
  absl::FixedArray<double, kMaxDenseMetric> z(size_);
  for (double& value : z) value = random.Normal();
  std::vector<double> x(centre.begin(), centre.end());
  Move(scale, z, x);
  return x;
}

double Metric::LogDeterminant() const {
  double sum = 0;
  for (size_t i = 0; i < size_; ++i) sum += std::log(std::abs(at(i, i)));
  for (const Stretch& stretch : stretches_) sum += std::log(stretch.factor);
  return sum;
}

double Metric::Covariance(size_t row, size_t column) const {
  double sum = 0;
  for (size_t k = dense() ? 0 : row; k <= std::min(row, column); ++k) {
    sum += at(row, k) * at(column, k);
  }
  for (const auto& [factor, direction] : stretches_)
    sum +=
        (factor * factor - 1) * factor_[row] * direction[row] * factor_[column] * direction[column];
  return sum;
}

Metric Metric::Scaled(double scale) const {
  Metric scaled = *this;
  for (double& value : scaled.factor_) value *= scale;
  return scaled;
}

}  // namespace steelyard
