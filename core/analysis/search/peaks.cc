#include "core/analysis/search/peaks.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace steelyard {
namespace {

// Bounds the time that a rugged posterior spends on comparing peaks.
constexpr size_t kMostPeaksKept = 512;
// A new peak is compared with this many of the nearest.
constexpr size_t kNeighboursCompared = 3;
// A sampler crosses a shallower valley than this, in log-density, without help.
constexpr double kLeastValley = 1;
// Peaks whose volumes differ by more than this, in the log, may be a spike on a slab, with no
// valley to speak of between them.
constexpr double kLeastVolumeContrast = 2;

// In the metric of whichever of the two makes it longer.
double SquaredSeparation(const NormalApproximation& a, const NormalApproximation& b) {
  return std::max(a.metric.SquaredDistance(a.centre.position, b.centre.position),
                  b.metric.SquaredDistance(a.centre.position, b.centre.position));
}

bool AreOnePeak(const FoundPeak& a, const FoundPeak& b, const LogDensity& density,
                const Execution& execution) {
  if (SquaredSeparation(a.normal, b.normal) < 1) return true;
  const double contrast = a.normal.metric.LogDeterminant() - b.normal.metric.LogDeterminant();
  const bool spike = a.top.converged && b.top.converged && a.smooth && b.smooth &&
                     std::abs(contrast) > kLeastVolumeContrast;
  return !spike && !HasValley(a.normal.centre, b.normal.centre, density, execution);
}

}  // namespace

bool HasValley(const Point& a, const Point& b, const LogDensity& density,
               const Execution& execution) {
  std::vector<double> between(a.position.size());
  // Uneven, so that they cannot all fall on the peaks of a lattice.
  for (const double share : {0.46, 0.19, 0.78, 0.04, 0.95}) {
    for (size_t i = 0; i < between.size(); ++i) {
      between[i] = std::lerp(a.position[i], b.position[i], share);
    }
    const double height = density.Evaluate(between, {}, execution);
    if (height < std::min(a.log_density, b.log_density) - kLeastValley) return true;
  }
  return false;
}

bool PeakList::Explains(const Point& point) const {
  // Beyond this squared distance, which few draws reach, a curvature is not trusted.
  const double reach = 25 + 2.0 * point.position.size();
  // The prediction may be off by a constant, and by a part of the drop that it predicts.
  constexpr double kSlack = 1, kRelativeSlack = 0.25;
  return std::ranges::any_of(peaks_, [&](const FoundPeak& peak) {
    const double drop = peak.top.point.log_density - point.log_density;
    if (!peak.top.converged || drop < -kSlack || drop > reach) return false;
    const double squared =
        peak.top.curvature.metric.SquaredDistance(point.position, peak.top.point.position);
    return squared < reach && std::abs(drop - squared / 2) < kSlack + kRelativeSlack * squared / 2;
  });
}

bool PeakList::Add(FoundPeak peak, const LogDensity& density, const Execution& execution) {
  std::vector<std::pair<double, size_t>> nearest;
  nearest.reserve(peaks_.size());
  for (size_t k = 0; k < peaks_.size(); ++k) {
    const NormalApproximation& known = peaks_[k].normal;
    nearest.emplace_back(
        known.metric.SquaredDistance(peak.normal.centre.position, known.centre.position), k);
  }
  std::ranges::sort(nearest);
  nearest.resize(std::min(nearest.size(), kNeighboursCompared));
  const auto same = std::ranges::find_if(nearest, [&](const auto& neighbour) {
    return AreOnePeak(peak, peaks_[neighbour.second], density, execution);
  });
  const bool is_new = same == nearest.end();
  if (is_new) {
    peaks_.push_back(std::move(peak));
    ++count_;
  } else if (peak.score > peaks_[same->second].score) {
    peaks_[same->second] = std::move(peak);
  }
  std::ranges::stable_sort(peaks_, std::greater(), &FoundPeak::score);
  if (peaks_.size() > kMostPeaksKept) peaks_.pop_back();
  return is_new;
}

}  // namespace steelyard
