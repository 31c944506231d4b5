#include "core/infer/optimize/line_scan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace steelyard {
namespace {

// An extremum is resolved once its neighbours are within this of it in log-density,
constexpr double kResolvedDrop = 1;
// or within this part of its depth below the line's top, since so low a one cannot matter.
constexpr double kResolvedShareOfDepth = 0.03;
// A maximum that stands out by less is part of a plateau.
constexpr double kLeastProminence = 0.01;
// A line ripples between its stations if the slope at one, across this part of a gap, is this many
// times the slopes to its neighbours.
constexpr double kSlopeStep = 1e-4, kLeastAliasing = 10;
// Enough to close in on a peak 1e-90 as wide as the grid.
constexpr int kMostBisections = 120;

// Halves the gap in magnitude while the ends differ much in size.
double Between(double low, double high) {
  constexpr double kFarRatio = 8;
  if (low == 0 || high == 0) return (low + high) / kFarRatio;
  const double ratio = high / low;
  if (ratio < 0 || (ratio < kFarRatio && ratio > 1 / kFarRatio)) return std::midpoint(low, high);
  return std::copysign(std::sqrt(std::abs(low)) * std::sqrt(std::abs(high)), low);
}

class LineScanner {
 public:
  LineScanner(const LogDensity& density, const Point& base, size_t index,
              const Execution& execution)
      : density_(density),
        base_(base),
        index_(index),
        execution_(execution),
        line_{{base.position[index], base.log_density}} {}

  LineScan Run(std::vector<double> grid, size_t most_evaluations) {
    std::erase_if(grid, [&](double x) { return !std::isfinite(x) || x == line_[0].coordinate; });
    std::ranges::sort(grid);
    grid.erase(std::unique(grid.begin(), grid.end()), grid.end());
    for (int level = 0; level < kMostBisections && !grid.empty(); ++level) {
      if (level > 0 && line_.size() + grid.size() > most_evaluations) break;
      Add(grid);
      if (level == 0) ripples_ = Ripples();
      grid = Midpoints();
    }
    return {Maxima(), !grid.empty() || (ripples_ && Ripples())};
  }

 private:
  struct Station {
    double coordinate;
    double height;
  };

  void Add(std::span<const double> coordinates) {
    const size_t known = line_.size();
    line_.resize(known + coordinates.size());
    ForEachBatch(coordinates.size(), execution_, [&](size_t first, size_t size) {
      std::vector<Point> points(size, {.position = base_.position});
      for (size_t n = 0; n < size; ++n) points[n].position[index_] = coordinates[first + n];
      density_.EvaluateTogether(points, execution_);
      for (size_t n = 0; n < size; ++n) {
        line_[known + first + n] = {coordinates[first + n], points[n].log_density};
      }
    });
    if (execution_.stopped()) return line_.resize(known);
    std::ranges::inplace_merge(line_, line_.begin() + known, {}, &Station::coordinate);
  }

  // Through a peak at which a signal is all but switched off, the line of its period looks flat.
  bool Ripples() const {
    return std::ranges::any_of(
        std::array{1, 2, 3}, [&](size_t quarter) { return RipplesAt(quarter * line_.size() / 4); });
  }

  bool RipplesAt(size_t j) const {
    if (j == 0 || j + 1 >= line_.size() || execution_.stopped()) return false;
    const auto [x, height] = line_[j];
    const double before = x - line_[j - 1].coordinate, after = line_[j + 1].coordinate - x;
    const double explained = std::max({kLeastProminence / std::max(before, after),
                                       std::abs(line_[j - 1].height - height) / before,
                                       std::abs(line_[j + 1].height - height) / after});
    if (!std::isfinite(explained) || !std::isfinite(height)) return false;
    std::vector<double> position = base_.position;
    position[index_] = x + kSlopeStep * std::min(before, after);
    const double slope =
        (density_.Evaluate(position, {}, execution_) - height) / (position[index_] - x);
    return std::isfinite(slope) && std::abs(slope) > kLeastAliasing * explained;
  }

  bool IsBase(size_t j) const { return line_[j].coordinate == base_.position[index_]; }

  // Of a maximum (sign 1) or a minimum (-1), how far its further neighbour falls away. 0 for any
  // other station.
  double Prominence(size_t j, double sign) const {
    const double height = line_[j].height;
    if (height == -kInfinity) return 0;
    const double left = j == 0 ? 0 : sign * (height - line_[j - 1].height);
    const double right = j + 1 == line_.size() ? 0 : sign * (height - line_[j + 1].height);
    return std::min(left, right) >= 0 ? std::max(left, right) : 0;
  }

  std::vector<double> Midpoints() const {
    // Aliasing hides extrema by chance, so two gaps are bisected on each side of one that shows.
    constexpr size_t kReach = 2;
    const double top = std::ranges::max(line_, {}, &Station::height).height;
    std::vector<double> midpoints;
    size_t gap = 0;
    for (size_t j = 1; j + 1 < line_.size(); ++j) {
      const double resolved = std::max(ripples_ ? kLeastProminence : kResolvedDrop,
                                       kResolvedShareOfDepth * (top - line_[j].height));
      if (IsBase(j) || std::max(Prominence(j, 1), Prominence(j, -1)) <= resolved) continue;
      for (gap = std::max(gap + kReach, j) - kReach; gap < std::min(j + kReach, line_.size() - 1);
           ++gap) {
        const double low = line_[gap].coordinate, high = line_[gap + 1].coordinate;
        const double middle = Between(low, high);
        if (middle > low && middle < high) midpoints.push_back(middle);
      }
    }
    return midpoints;
  }

  std::vector<LineScan::Maximum> Maxima() const {
    size_t base = 0;
    while (!IsBase(base)) ++base;
    size_t first = base, last = base;
    while (first > 0 && line_[first - 1].height >= line_[first].height) --first;
    while (last + 1 < line_.size() && line_[last + 1].height >= line_[last].height) ++last;

    std::vector<LineScan::Maximum> maxima;
    for (size_t j = 0; j < line_.size(); ++j) {
      if (j == base || Prominence(j, 1) < kLeastProminence) continue;
      const double x = line_[j].coordinate;
      maxima.push_back({x, line_[j].height,
                        std::min(j == 0 ? kInfinity : x - line_[j - 1].coordinate,
                                 j + 1 == line_.size() ? kInfinity : line_[j + 1].coordinate - x),
                        j >= first && j <= last});
    }
    return maxima;
  }

  const LogDensity& density_;
  const Point& base_;
  const size_t index_;
  const Execution& execution_;
  // In order of coordinate.
  std::vector<Station> line_;
  // Then even faint extrema are resolved, since the highest may lead to the signal.
  bool ripples_ = false;
};

}  // namespace

LineScan ScanLine(const LogDensity& density, const Point& base, size_t index,
                  std::vector<double> grid, size_t most_evaluations, const Execution& execution) {
  return LineScanner(density, base, index, execution).Run(std::move(grid), most_evaluations);
}

}  // namespace steelyard
