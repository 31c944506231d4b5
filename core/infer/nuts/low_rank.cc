#include "core/infer/nuts/low_rank.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/simd/arrays.h"

namespace steelyard {
namespace {

using Vectors = std::vector<std::vector<double>>;

// Each direction that is kept is read four times for every gradient.
constexpr size_t kMostStretches = 12;
constexpr int kSubspaceIterations = 3;
// A smaller change of scale saves fewer steps than it costs, and may be noise.
constexpr double kLeastStretch = 1.6;

// In the whitened coordinates of `metric`, and less their means.
std::vector<Point> WhitenedDraws(std::span<const Point> draws, const Metric& metric) {
  DrawMoments moments;
  std::vector<Point> whitened(draws.size());
  for (size_t k = 0; k < draws.size(); ++k) {
    whitened[k] = {metric.Whiten(draws[k].position, draws[0].position), draws[k].gradient};
    metric.WhitenGradient(draws[k].gradient, whitened[k].gradient);
    moments.Add(whitened[k]);
  }
  for (Point& draw : whitened) {
    AddScaled(-1, moments.positions.means, draw.position);
    AddScaled(-1, moments.gradients.means, draw.gradient);
  }
  return whitened;
}

// By Gram-Schmidt. Drops a vector that the earlier ones all but span.
void Orthonormalize(Vectors& vectors) {
  constexpr double kLeastLeft = 1e-12;
  Vectors basis;
  for (std::vector<double>& vector : vectors) {
    const double before = SquaredNorm(vector);
    for (const std::vector<double>& unit : basis) AddScaled(-Dot(unit, vector), unit, vector);
    const double after = SquaredNorm(vector);
    if (!(after > kLeastLeft * before)) continue;
    AddScaled(1 / std::sqrt(after), vector, basis.emplace_back(vector.size()));
  }
  vectors = std::move(basis);
}

// Under a perfect metric, a normal density's gradient is minus the position. So their sums lie in
// just the directions that the metric gets wrong, however few the draws are. These are the sums'
// principal components.
Vectors WorstDirections(std::span<const Point> whitened) {
  Vectors misfits;
  for (const Point& draw : whitened)
    AddScaled(1, draw.gradient, misfits.emplace_back(draw.position));
  Vectors basis;
  for (size_t k = 0; k < kMostStretches; ++k)
    basis.push_back(misfits[k * misfits.size() / kMostStretches]);
  for (int iteration = 0; iteration < kSubspaceIterations; ++iteration) {
    Vectors next(basis.size(), std::vector<double>(misfits.front().size()));
    for (const std::vector<double>& misfit : misfits) {
      for (size_t k = 0; k < basis.size(); ++k) AddScaled(Dot(misfit, basis[k]), misfit, next[k]);
    }
    Orthonormalize(next);
    basis = std::move(next);
  }
  return basis;
}

}  // namespace

Metric FitScales(const DrawMoments& moments, const Metric& initial) {
  std::vector<double> scales(initial.size());
  for (size_t i = 0; i < scales.size(); ++i) {
    const double scale = std::sqrt(std::sqrt(moments.positions.squares[i]) /
                                   std::sqrt(moments.gradients.squares[i]));
    scales[i] = std::isnormal(scale) ? scale : initial.at(i, i);
  }
  return {initial.size(), std::move(scales)};
}

Metric WithStretches(Metric diagonal, std::span<const Point> draws) {
  if (draws.size() < 2 * kMostStretches) return diagonal;
  const std::vector<Point> whitened = WhitenedDraws(draws, diagonal);
  const Vectors basis = WorstDirections(whitened);
  std::vector<Point> projected(whitened.size());
  for (size_t n = 0; n < whitened.size(); ++n) {
    for (const std::vector<double>& unit : basis) {
      projected[n].position.push_back(Dot(unit, whitened[n].position));
      projected[n].gradient.push_back(Dot(unit, whitened[n].gradient));
    }
  }
  const std::vector<Stretch> axes = PrincipalAxes(projected);
  const auto change = [](const Stretch& axis) { return std::max(axis.factor, 1 / axis.factor); };
  // The directions that were not found are about as bad as the mildest that was, and they remain.
  const double remaining =
      axes.size() < kMostStretches ? 1 : change(*std::ranges::min_element(axes, {}, change));
  std::vector<Stretch> stretches;
  for (const Stretch& axis : axes) {
    if (!(change(axis) > kLeastStretch * remaining)) continue;
    stretches.push_back({axis.factor, std::vector<double>(diagonal.size())});
    for (size_t k = 0; k < basis.size(); ++k)
      AddScaled(axis.direction[k], basis[k], stretches.back().direction);
  }
  return {diagonal.size(), diagonal.factor(), std::move(stretches)};
}

}  // namespace steelyard
