#include "core/infer/evidence/mixture.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/container/fixed_array.h"

namespace steelyard {
namespace {

// The halo costs this much of a sample's efficiency on a normal density, at worst.
constexpr double kHaloShare = 0.15;
constexpr int kHaloFreedom = 2;
// Beyond this the core is as good as normal, and only slower to draw from.
constexpr size_t kMostCoreFreedom = 200;
// A term this far below the largest, in the log, is lost in the sum's rounding.
constexpr double kLostInSum = 37;

// std::lgamma writes to a global.
double LogGammaOf(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

}  // namespace

Mixture::Radial::Radial(size_t size, int freedom, double share)
    : freedom(freedom),
      power((freedom + static_cast<double>(size)) / 2),
      log_height(std::log(share) + LogGammaOf(power) - LogGammaOf(freedom / 2.0) -
                 size / 2.0 * std::log(freedom * std::numbers::pi)) {}

double Mixture::Radial::LogDensity(double squared) const {
  return log_height - power * std::log(1 + squared / freedom);
}

Mixture::Mixture(std::vector<Component> components) : components_(std::move(components)) {
  if (empty()) return;
  double total = 0;
  for (const Component& component : components_) total += component.weight;
  for (Component& component : components_) {
    weights_.push_back(component.weight /= total);
    log_scales_.push_back(std::log(component.weight) - component.metric.LogDeterminant());
  }
  // A normal's draws lie in a shell that gets thinner with the size, and so must the core's.
  const size_t size = components_.front().centre.size();
  core_ = Radial(size, std::min(kMostCoreFreedom, 8 + 2 * size), 1 - kHaloShare);
  halo_ = Radial(size, kHaloFreedom, kHaloShare);
}

Mixture Mixture::With(std::span<const Component> more, double weight) const {
  std::vector<Component> components = components_;
  for (const Component& component : more) components.emplace_back(component).weight = weight;
  return Mixture(std::move(components));
}

double Mixture::LogDensity(std::span<const double> position, std::span<double> shares) const {
  absl::FixedArray<double, 128> terms(2 * count());
  for (size_t k = 0; k < count(); ++k) {
    const double squared = components_[k].metric.SquaredDistance(position, components_[k].centre);
    terms[2 * k] = log_scales_[k] + core_.LogDensity(squared);
    terms[2 * k + 1] = log_scales_[k] + halo_.LogDensity(squared);
  }
  const double top = *std::ranges::max_element(terms);
  double sum = 0;
  for (double& term : terms) sum += term = term < top - kLostInSum ? 0 : std::exp(term - top);
  for (size_t k = 0; k < shares.size(); ++k) shares[k] = (terms[2 * k] + terms[2 * k + 1]) / sum;
  return top + std::log(sum);
}

size_t Mixture::Nearest(std::span<const double> position) const {
  if (count() == 1) return 0;
  std::vector<double> shares(count());
  LogDensity(position, shares);
  return std::ranges::max_element(shares) - shares.begin();
}

std::vector<double> Mixture::Draw(Random& random) const {
  const Component& component = components_[DrawIndex(weights_, random)];
  const int freedom = random.Uniform() < kHaloShare ? halo_.freedom : core_.freedom;
  // A chi-square of 2 n degrees of freedom is -2 log of a product of n uniforms.
  double product = 1;
  for (int n = 0; n < freedom / 2; ++n) product *= random.Uniform();
  return component.metric.Draw(component.centre, random,
                               std::sqrt(freedom / (-2 * std::log(product))));
}

Mixture Mixture::Refitted(std::span<const Point> points, std::span<const double> weights) const {
  std::vector<std::vector<double>> parts(count(), std::vector<double>(points.size()));
  std::vector<double> shares(count(), 1.0);
  for (size_t n = 0; n < points.size(); ++n) {
    if (!(weights[n] > 0)) continue;
    if (count() > 1) LogDensity(points[n].position, shares);
    for (size_t k = 0; k < count(); ++k) parts[k][n] = weights[n] * shares[k];
  }
  std::vector<Component> refitted;
  for (size_t k = 0; k < count(); ++k) {
    Component component = components_[k];
    component.weight = UpdateMoments(points, parts[k], component.centre, component.metric);
    if (component.weight > 0) refitted.push_back(std::move(component));
  }
  return refitted.empty() ? *this : Mixture(std::move(refitted));
}

size_t DrawIndex(std::span<const double> probabilities, Random& random) {
  double rest = random.Uniform();
  size_t index = 0;
  while (index + 1 < probabilities.size() && rest >= probabilities[index]) {
    rest -= probabilities[index++];
  }
  return index;
}

}  // namespace steelyard
