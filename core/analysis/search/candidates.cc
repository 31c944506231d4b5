#include "core/analysis/search/candidates.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "core/analysis/search/initial_point.h"
#include "core/infer/optimize/line_scan.h"

namespace steelyard {
namespace {

// The draws that give the grids of scans are numbered from here.
constexpr uint64_t kFirstGridDraw = uint64_t{1} << 62;
// Only the best peaks are asked to predict a draw, which bounds the cost of that.
constexpr size_t kMostPredictingPeaks = 16;

// Predicts the density from the peaks, as normals in the user's parameters. Those hold much
// further out than normals in the unconstrained space, which bends near each bound.
class PeakPredictor {
 public:
  PeakPredictor(const Posterior& posterior, const PeakList& known) : posterior_(posterior) {
    for (const FoundPeak& peak : known.peaks()) {
      if (normals_.size() == kMostPredictingPeaks) break;
      const Point& centre = peak.normal.centre;
      Normal normal{.metric = &peak.normal.metric,
                    .centre = std::vector<double>(posterior.size()),
                    .slopes = posterior.Slopes(centre.position)};
      normal.height = centre.log_density - Jacobian(centre.position, normal.centre);
      top_ = std::max(top_, normal.height);
      normals_.push_back(std::move(normal));
    }
  }

  // How far the point lies below the top, as a part of the least drop that any peak predicts.
  double RelativeDrop(const Point& draw) const {
    // Keeps the ratio near 1 for points near a peak, where both drops are small.
    constexpr double kSmallDrop = 10;
    std::vector<double> point(posterior_.size()), moved(posterior_.size());
    const double height = draw.log_density - Jacobian(draw.position, point);
    double predicted = -kInfinity;
    for (const Normal& normal : normals_) {
      for (size_t i = 0; i < point.size(); ++i) {
        moved[i] = (point[i] - normal.centre[i]) / normal.slopes[i];
      }
      normal.metric->Whiten(moved, zero_, moved);
      predicted = std::fmax(predicted, normal.height - SquaredNorm(moved) / 2);
    }
    const double ratio = (top_ - height + kSmallDrop) / (top_ - predicted + kSmallDrop);
    return std::isnan(ratio) ? kInfinity : ratio;
  }

 private:
  struct Normal {
    const Metric* metric;
    std::vector<double> centre;
    std::vector<double> slopes;
    double height = 0;
  };

  // Sets `point`, and returns the part of the density that comes of the change of variables.
  double Jacobian(std::span<const double> position, std::span<double> point) const {
    const double log_jacobian = posterior_.Constrain(position, point);
    return posterior_.form() == Posterior::Form::kDensity ? log_jacobian : 0;
  }

  const Posterior& posterior_;
  const std::vector<double> zero_ = std::vector<double>(posterior_.size());
  std::vector<Normal> normals_;
  double top_ = -kInfinity;
};

}  // namespace

CandidateFinder::CandidateFinder(const Posterior& posterior, const LogDensity& density,
                                 uint64_t seed, const Execution& execution)
    : posterior_(posterior), density_(density), seed_(seed), execution_(execution) {
  // Of a large model, the members of `by` parameters are too many to scan.
  const bool small = posterior.size() <= kMaxDenseMetric;
  for (size_t i = 0; i < posterior.size() && lines_.size() < kMaxDenseMetric; ++i) {
    if (small || !posterior.model().info().parameters(i).name().ends_with("]")) lines_.push_back(i);
  }
}

std::vector<double> CandidateFinder::Draw(uint64_t number) const {
  Random random(seed_, Purpose::kSearch, number);
  return DrawFromPrior(posterior_, random);
}

std::vector<Candidate> CandidateFinder::FromDraws(const PeakList& known, size_t count,
                                                  size_t most) {
  // Only these two numbers are kept of a draw: its position can be drawn again.
  std::vector<double> heights(count, -kInfinity), drops(count, kInfinity);
  const PeakPredictor predictor(posterior_, known);
  ForEachBatch(count, execution_, [&](size_t first, size_t size) {
    std::vector<Point> points(size);
    for (size_t n = 0; n < size; ++n) points[n].position = Draw(draws_ + first + n);
    density_.EvaluateTogether(points, execution_);
    for (size_t n = 0; n < size; ++n) {
      if (!points[n].possible() || known.Explains(points[n])) continue;
      heights[first + n] = points[n].log_density;
      drops[first + n] = predictor.RelativeDrop(points[n]);
    }
  });
  std::vector<size_t> any(count);
  std::iota(any.begin(), any.end(), 0);
  std::erase_if(any, [&](size_t n) { return heights[n] == -kInfinity; });
  const size_t ranked = std::min(most, any.size());
  const auto least = [&](auto key) {
    std::vector<size_t> order = any;
    std::ranges::partial_sort(order, order.begin() + ranked, {},
                              [&](size_t n) { return std::pair(key(n), n); });
    return order;
  };
  const std::vector<size_t> surprising = least([&](size_t n) { return drops[n]; });
  const std::vector<size_t> highest = least([&](size_t n) { return -heights[n]; });

  std::vector<Candidate> candidates;
  std::set<size_t> taken;
  for (size_t rank = 0; rank < ranked; ++rank) {
    for (const size_t n : {surprising[rank], highest[rank], any[rank]}) {
      if (candidates.size() == most || !taken.insert(n).second) continue;
      Point point{.position = Draw(draws_ + n), .log_density = heights[n]};
      Metric scales = InitialScales(posterior_, point.position);
      candidates.push_back({std::move(point), std::move(scales)});
    }
  }
  draws_ += count;
  return candidates;
}

// Places that draws from the prior miss, and that a parameter of an extreme size may lie near: 0,
// each few orders of magnitude from a bound, and each few orders of magnitude without one.
std::vector<double> CandidateFinder::Landmarks(size_t index, bool thorough) const {
  constexpr int kMostDecades = 48;
  const Parameters& parameters = posterior_.model().parameters();
  const bool proper = parameters.has_proper_prior(index);
  std::vector<double> landmarks = {0};
  for (int decades = 3; decades <= (thorough || !proper ? kMostDecades : 3); decades += 3) {
    for (const double sign : {-1.0, 1.0}) {
      if (parameters.is_bounded(index)) {
        landmarks.push_back(sign * decades * std::log(10.0) - posterior_.offset(index));
      } else if (!proper) {
        landmarks.push_back(sign * std::pow(10.0, decades));
      }
    }
  }
  return landmarks;
}

CandidateFinder::Scanned CandidateFinder::FromLines(const FoundPeak& peak, int64_t effort,
                                                    size_t most) {
  // The grids take about this part of the effort, which leaves most for a rugged line.
  constexpr size_t kGridsInEffort = 4, kLeastGrid = 6, kMostGrid = 512;
  // Closing in on one peak of any width takes up to this many evaluations.
  constexpr size_t kLeastBisecting = 500;
  // A point up the base's own hill must be this much higher, and more for each parameter, to show
  // that the base is no peak. The centre of a funnel is not its top either.
  constexpr double kFarHigher = 10;
  if (lines_.empty()) return {};
  // A large model has hardly any draws from the prior, so only its grids can land on a narrow mode.
  const size_t grids_in_effort = posterior_.size() > kMaxDenseMetric ? 1 : kGridsInEffort;
  const size_t grid_size =
      std::clamp(effort / grids_in_effort / lines_.size(), kLeastGrid, kMostGrid);
  std::vector<std::vector<double>> grids(lines_.size());
  for (size_t n = 0; n < grid_size; ++n) {
    const std::vector<double> position = Draw(kFirstGridDraw + grid_draws_++);
    for (size_t k = 0; k < lines_.size(); ++k) grids[k].push_back(position[lines_[k]]);
  }

  const Point& base = peak.normal.centre;
  std::vector<LineScan> scans(lines_.size());
  execution_.For(lines_.size(), [&](size_t k) {
    const std::vector<double> landmarks = Landmarks(lines_[k], grid_size > 8 * kLeastGrid);
    grids[k].insert(grids[k].end(), landmarks.begin(), landmarks.end());
    scans[k] = ScanLine(density_, base, lines_[k], std::move(grids[k]),
                        std::max<size_t>(kLeastBisecting, effort), execution_);
  });

  Scanned result;
  std::vector<std::pair<size_t, LineScan::Maximum>> maxima;
  // Each coordinate at the top of its own line, for when several are far off at once.
  std::vector<std::pair<size_t, LineScan::Maximum>> far_higher;
  for (size_t k = 0; k < lines_.size(); ++k) {
    result.unfinished = result.unfinished || scans[k].unfinished;
    std::ranges::stable_sort(scans[k].maxima, std::greater(), &LineScan::Maximum::log_density);
    for (const LineScan::Maximum& maximum : scans[k].maxima) {
      const bool far = maximum.log_density > base.log_density + kFarHigher + base.position.size();
      if (far || !maximum.beside_base) maxima.emplace_back(lines_[k], maximum);
      if (far && &maximum == scans[k].maxima.data()) far_higher.emplace_back(lines_[k], maximum);
    }
  }
  const auto add = [&](std::span<const std::pair<size_t, LineScan::Maximum>> moves) {
    std::vector<double> position = base.position;
    std::vector<double> scales = InitialScales(posterior_, position).factor();
    for (size_t i = 0; i < scales.size() && peak.top.converged; ++i) {
      scales[i] = peak.normal.metric.at(i, i);
    }
    for (const auto& [index, maximum] : moves) {
      position[index] = maximum.coordinate;
      scales[index] = maximum.width;
    }
    result.candidates.push_back({{std::move(position)}, {posterior_.size(), std::move(scales)}});
  };
  if (far_higher.size() > 1) add(far_higher);
  std::ranges::stable_sort(maxima, {}, [](const auto& m) { return -m.second.log_density; });
  for (size_t n = 0; n < std::min(most, maxima.size()); ++n) add({&maxima[n], 1});
  return result;
}

}  // namespace steelyard
