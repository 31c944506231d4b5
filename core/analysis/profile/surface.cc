#include "core/analysis/profile/surface.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace steelyard {
namespace {

// With more parameters, a Hessian for each cell on the front would take too much memory.
constexpr int kMostWithOwnCurvature = 100;
// The end of an interval is found to within this many sd of its level.
constexpr double kRootTolerance = 1e-8;
// Enough to double a step from one sd to 1e18, or to halve a bracket down to rounding.
constexpr int kMostRootSteps = 64;
// Within this many sd of the peak, the slope of the square root is too near 0 / 0 to follow.
constexpr double kLeastNewtonRoot = 0.1;

}  // namespace

Surface::Surface(const BoundedFit& fit, std::vector<ProfileAxis> axes, const Solution& first,
                 const Execution& execution)
    : fit_(fit), execution_(execution), axes_(std::move(axes)), best_(first) {
  size_t size = 1;
  for (const ProfileAxis& axis : axes_) size *= axis.values.size();
  cells_.resize(size);
  Follow(first);
}

std::vector<Held> Surface::HeldAt(size_t cell) const {
  std::vector<Held> held(axes_.size());
  for (size_t k = axes_.size(); k-- > 0; cell /= axes_[k].values.size())
    held[k] = {axes_[k].parameter, axes_[k].values[cell % axes_[k].values.size()]};
  return held;
}

double Surface::DeltaChi2(const Solution& solution) const {
  return std::max(2 * (best_.value - solution.value), 0.0);
}

// Breadth first from the nearest cell. A front's fits are independent, so they run in parallel.
void Surface::Follow(const Solution& branch) {
  branches_.push_back(branch);
  size_t nearest = 0;
  for (const auto& [parameter, values] : axes_) {
    const auto distance = [&, i = parameter](double value) {
      return value < fit_.min(i) || value > fit_.max(i) ? kInfinity
                                                        : std::abs(value - branch.point[i]);
    };
    const size_t place = std::ranges::min_element(values, {}, distance) - values.begin();
    nearest = nearest * values.size() + place;
  }

  Solution highest = branch;
  std::vector<bool> seen(cells_.size());
  std::vector<std::pair<size_t, Solution>> front = {{nearest, branch}};
  while (!front.empty() && !execution_.stopped()) {
    std::vector<Solution> found(front.size());
    execution_.For(front.size(), [&](size_t k) {
      found[k] = fit_.Maximize(front[k].second, HeldAt(front[k].first));
    });
    for (const auto& [cell, from] : front) seen[cell] = true;
    // Each next cell starts from the best of its neighbours on the front.
    std::map<size_t, Solution> next;
    for (size_t k = 0; k < front.size(); ++k) {
      const size_t cell = front[k].first;
      const bool higher = found[k].value > cells_[cell].value + kSameHeight;
      if (!higher && cells_[cell].possible()) continue;
      if (higher) {
        if (branch.point.size() > kMostWithOwnCurvature) found[k].curvature = branch.curvature;
        cells_[cell] = found[k];
        cells_[cell].curvature = branch.curvature;
        if (found[k].value > highest.value) highest = found[k];
      }
      // The walk goes on past a cell where the likelihood vanishes, since it may not vanish beyond.
      const Solution& from = higher ? found[k] : front[k].second;
      for (size_t axis = axes_.size(), stride = 1; axis-- > 0;
           stride *= axes_[axis].values.size()) {
        const size_t place = cell / stride % axes_[axis].values.size();
        for (const size_t other : {place - 1, place + 1}) {
          const size_t neighbour = cell + (other - place) * stride;
          if (other >= axes_[axis].values.size() || seen[neighbour]) continue;
          if (from.value > next[neighbour].value) next[neighbour] = from;
        }
      }
    }
    front.assign(next.begin(), next.end());
  }
  if (Solution peak = fit_.Maximize(highest); peak.value > best_.value + kSameHeight)
    best_ = std::move(peak);
}

Solution Surface::Fit(const Solution& from, size_t parameter, double value) const {
  return fit_.Maximize(from, {{{parameter, value}}});
}

// Newton's method on the square root of -2 Delta log L, which is linear for a normal likelihood. At
// a fit, the profile's slope is the likelihood's own. A bracket guards each step.
IntervalEnd Surface::Cross(Solution inside, size_t parameter, double limit, double sigmas) const {
  const double sign = limit > inside.point[parameter] ? 1 : -1;
  const Eigen::VectorXd unit = Eigen::VectorXd::Unit(inside.point.size(), parameter);
  double stride = sigmas * std::fmax(std::sqrt(best_.curvature->ldlt().solve(unit)[parameter]),
                                     best_.Scale(parameter));
  Solution last = inside;
  // The nearest value that is known to lie outside, and whether the likelihood vanishes there.
  double outside = kNaN;
  bool vanishes = false;
  for (int step = 0; step < kMostRootSteps && !execution_.stopped(); ++step) {
    const double from = inside.point[parameter];
    if (from == limit) return {std::move(inside), limit, true};
    const double root = std::sqrt(DeltaChi2(last));
    double next = last.point[parameter] - (sigmas - root) * root / last.gradient[parameter];
    if (std::abs(root - sigmas) < kRootTolerance)
      return {last, std::isfinite(next) ? next : last.point[parameter], false};
    if (std::isnan(outside)) {
      if (!(sign * (next - from) > 0 && sign * (next - from) < 2 * stride) ||
          root < kLeastNewtonRoot)
        next = from + sign * stride;
      next = sign > 0 ? std::min(next, limit) : std::max(next, limit);
      stride *= 2;
    } else if (!((next - from) * (outside - next) > 0) || vanishes) {
      next = std::midpoint(from, outside);
    }
    if (next == from || next == outside) break;
    const bool from_last = std::abs(next - last.point[parameter]) < std::abs(next - from);
    Solution found = Fit(from_last ? last : inside, parameter, next);
    if (DeltaChi2(found) < sigmas * sigmas) {
      inside = found;
    } else {
      outside = next;
      vanishes = !found.possible();
    }
    if (found.possible()) last = std::move(found);
  }
  const double value = std::isnan(outside) ? limit : inside.point[parameter];
  return {std::move(inside), value, vanishes};
}

IntervalEnd Surface::FindEnd(size_t parameter, double sign, double sigmas, double reach) const {
  const double centre = best_.point[parameter];
  const double limit = std::clamp(centre + sign * reach, fit_.min(parameter), fit_.max(parameter));
  const Solution* farthest = &best_;
  for (const std::vector<Solution>* known : {&cells_, &branches_}) {
    for (const Solution& solution : *known) {
      if (DeltaChi2(solution) < sigmas * sigmas &&
          sign * (limit - solution.point[parameter]) >= 0 &&
          sign * (solution.point[parameter] - farthest->point[parameter]) > 0)
        farthest = &solution;
    }
  }
  const Solution start = Fit(*farthest, parameter, farthest->point[parameter]);
  IntervalEnd end = Cross(start, parameter, limit, sigmas);
  // The grid may be too coarse to show that another branch is higher there.
  for (size_t k = 0; k < branches_.size() && branches_.size() > 1; ++k) {
    if (end.at_bound || std::isinf(end.value)) break;
    Solution other = Fit(branches_[k], parameter, end.value);
    if (DeltaChi2(other) < sigmas * sigmas - 2 * kSameHeight)
      end = Cross(std::move(other), parameter, limit, sigmas);
  }
  return end;
}

}  // namespace steelyard
