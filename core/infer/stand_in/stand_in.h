// A cheap stand-in for a costly log-density: a polynomial fitted to its gradient.
//
// A move follows a Hamiltonian trajectory under the stand-in's force, and is accepted or refused
// by the true density at its end. Leapfrog steps are reversible and keep volume under any force
// that depends on position alone, so the draws are exact however poor the fit: it sets only how
// often a move is accepted. A move costs one evaluation, and needs no gradient.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/base/random.h"
#include "core/infer/density.h"
#include "core/infer/metric.h"
#include "core/infer/nuts/nuts.h"

namespace steelyard {

// In whitened coordinates z about `centre`, the force is -z plus the polynomial.
struct StandIn {
  std::vector<double> centre = {};
  Metric metric = {};
  // Further out than this, where nothing was fitted, the force stops growing.
  double radius = 0;
  int degree = 0;
  // For each monomial, one for each coordinate. Monomials are in order of degree, and within a
  // degree in the lexical order of their coordinates' indices, each written largest first.
  std::vector<double> coefficients = {};
};

inline constexpr int kMaxStandInDegree = 4;

// Monomials of at most this degree.
size_t MonomialCount(size_t size, int degree);

// Takes the degree that predicts held-out gradients best. Nothing if the points are too few.
std::optional<StandIn> FitStandIn(std::span<const Point> points, const Metric& metric);

// Where a move from `position` would end. That needs no true density, so a chain can tell where
// its next moves will go if all are accepted.
std::vector<double> EndOfMove(const StandIn& stand_in, std::span<const double> position,
                              Random random);

// If the move is accepted, `point` has its gradient only when `with_gradient`.
Transition MoveOnStandIn(const StandIn& stand_in, const LogDensity& density, bool with_gradient,
                         Random& random, const Execution& execution, Point& point);

}  // namespace steelyard
