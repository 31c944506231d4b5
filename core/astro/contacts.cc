// With t = tan(half the true anomaly from conjunction), the body is in front for |t| < 1, and it is
// at a given distance from the star's centre at the roots of a quartic in t.

#include "core/astro/contacts.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace steelyard {
namespace {

using Roots = absl::InlinedVector<double, 16>;

// c[0] + c[1] t + ...
template <size_t kCount>
double ValueAt(const std::array<double, kCount>& c, double t) {
  double sum = 0;
  for (size_t k = kCount; k-- > 0;) sum = sum * t + c[k];
  return sum;
}

template <size_t kCount>
std::array<double, kCount - 1> DerivativeOf(const std::array<double, kCount>& c) {
  std::array<double, kCount - 1> derivative{};
  for (size_t k = 1; k < kCount; ++k) derivative[k - 1] = k * c[k];
  return derivative;
}

// The one root between two points of opposite signs, by Newton's method kept inside them.
template <size_t kCount>
double RootBetween(const std::array<double, kCount>& c, double negative, double positive) {
  // The next step would be about the square of this.
  constexpr double kLastStep = 1e-8;
  constexpr int kMostSteps = 60;
  const auto derivative = DerivativeOf(c);
  double t = (negative + positive) / 2;
  for (int i = 0; i < kMostSteps; ++i) {
    const double value = ValueAt(c, t);
    (value < 0 ? negative : positive) = t;
    const double next = t - value / ValueAt(derivative, t);
    if (std::abs(next - t) <= kLastStep * std::abs(t)) return next;
    t = (next - negative) * (next - positive) < 0 ? next : (negative + positive) / 2;
  }
  return t;
}

// The changes of sign between -1 and 1, in order, given those of the derivative.
template <size_t kCount>
Roots RootsAmong(const std::array<double, kCount>& c, Roots turns) {
  turns.push_back(1);
  Roots roots;
  double low = -1;
  for (const double high : turns) {
    const bool rises = ValueAt(c, low) < 0;
    if (rises != (ValueAt(c, high) < 0))
      roots.push_back(rises ? RootBetween(c, low, high) : RootBetween(c, high, low));
    low = high;
  }
  return roots;
}

template <size_t kCount>
Roots TurnsOf(const std::array<double, kCount>& c) {
  if constexpr (kCount == 2) {
    return {};
  } else {
    return RootsAmong(DerivativeOf(c), TurnsOf(DerivativeOf(c)));
  }
}

// Negative where the centres are less than z apart on the sky.
std::array<double, 5> NearerThan(const TransitGeometry& g, double z) {
  const double latus = g.axis * (1 - g.e) * (1 + g.e);
  const double l2 = latus * latus;
  const double least = l2 * g.cos_i * g.cos_i;
  // z (1 + e cos f) (1 + t^2)
  const std::array n = {z * (1 + g.e * g.sin_w), -2 * z * g.e * g.cos_w, z * (1 - g.e * g.sin_w)};
  return {least - n[0] * n[0], -2 * n[0] * n[1], 4 * l2 - 2 * least - n[1] * n[1] - 2 * n[0] * n[2],
          -2 * n[1] * n[2], least - n[2] * n[2]};
}

// The mean anomaly in turns, up to a constant.
double PhaseAt(const TransitGeometry& g, double t) {
  const double cosine = (1 - t * t) / (1 + t * t);
  const double sine = 2 * t / (1 + t * t);
  const double e_cos_f = g.e * (g.sin_w * cosine - g.cos_w * sine);
  const double e_sin_f = g.e * (g.cos_w * cosine + g.sin_w * sine);
  const double aspect = std::sqrt((1 - g.e) * (1 + g.e));
  const double anomaly = 2 * (std::atan(t) - std::atan(e_sin_f / (1 + aspect + e_cos_f)));
  return (anomaly - aspect * e_sin_f / (1 + e_cos_f)) / (2 * std::numbers::pi);
}

}  // namespace

Stretches StretchesInTransit(const TransitGeometry& geometry) {
  const std::array<double, 5> outer = NearerThan(geometry, 1 + geometry.radius);
  const std::array<double, 5> inner = NearerThan(geometry, 1 - geometry.radius);
  // Where the inner contacts are just missed, the flux bends sharply at the quartic's turn.
  Roots cuts = TurnsOf(inner);
  for (const Roots& more :
       {RootsAmong(inner, cuts), RootsAmong(outer, TurnsOf(outer)), Roots{-1, 1}})
    cuts.insert(cuts.end(), more.begin(), more.end());
  std::ranges::sort(cuts);

  const double conjunction = PhaseAt(geometry, 0);
  Stretches stretches;
  for (size_t i = 1; i < cuts.size(); ++i) {
    if (!(ValueAt(outer, (cuts[i - 1] + cuts[i]) / 2) < 0)) continue;
    stretches.push_back(
        {PhaseAt(geometry, cuts[i - 1]) - conjunction, PhaseAt(geometry, cuts[i]) - conjunction});
  }
  return stretches;
}

}  // namespace steelyard
