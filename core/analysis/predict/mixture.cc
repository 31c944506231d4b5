#include "core/analysis/predict/mixture.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace steelyard {
namespace {

struct BandLevel {
  double probability;
  // The standard normal's quantile.
  double z;
};
constexpr std::array<BandLevel, 3> kBandLevels = {
    {{0.05, -1.6448536269514722}, {0.5, 0}, {0.95, 1.6448536269514722}}};

// In units of the mixture's sd. Bisection alone gets there in under half the steps.
constexpr double kQuantileTolerance = 1e-9;
constexpr int kMostQuantileSteps = 100;
// A Newton step squares the error, so after a miss this small one more is enough.
constexpr double kLastNewtonMiss = 1e-5;

class NormalMixture {
 public:
  void Load(std::span<const Prediction> points, size_t row) {
    means_.clear();
    sds_.clear();
    // Summing offsets from the first mean is exact where all are equal.
    double offset = 0;
    for (const Prediction& point : points) {
      means_.push_back(point.means[row]);
      sds_.push_back(std::sqrt(point.variances[row]));
      offset += means_.back() - means_.front();
    }
    mean_ = means_.front() + offset / count();
    variance_ = 0;
    for (const Prediction& point : points) {
      variance_ += point.variances[row] + (point.means[row] - mean_) * (point.means[row] - mean_);
    }
    variance_ /= count();
    has_spread_ = std::ranges::max(sds_) > 0;
    if (!has_spread_) std::ranges::sort(means_);
  }

  double mean() const { return mean_; }
  double variance() const { return variance_; }
  double Quantile(BandLevel level) const {
    return has_spread_ ? Solve(level) : Interpolate(level.probability);
  }

 private:
  double count() const { return static_cast<double>(means_.size()); }

  double Interpolate(double probability) const {
    const double place = probability * (count() - 1);
    const auto below = static_cast<size_t>(place);
    return std::lerp(means_[below], means_[std::min(below + 1, means_.size() - 1)],
                     place - std::floor(place));
  }

  // Newton's method, kept between the least and the greatest of the members' own quantiles.
  double Solve(BandLevel level) const {
    double low = kInfinity;
    double high = -kInfinity;
    for (size_t i = 0; i < means_.size(); ++i) {
      low = std::min(low, means_[i] + level.z * sds_[i]);
      high = std::max(high, means_[i] + level.z * sds_[i]);
    }
    const double sd = std::sqrt(variance_);
    double x = std::clamp(mean_ + level.z * sd, low, high);
    for (int step = 0; step < kMostQuantileSteps && high - low > kQuantileTolerance * sd; ++step) {
      const auto [below, density] = Distribution(x);
      const double miss = below - level.probability;
      (miss < 0 ? low : high) = x;
      const double next = x - miss / density;
      const bool inside = next >= low && next <= high;

      if (inside && std::abs(miss) < kLastNewtonMiss) return next;
      x = inside ? next : (low + high) / 2;
    }
    return x;
  }

  // The probability below x, and the density there.
  std::pair<double, double> Distribution(double x) const {
    double below = 0;
    double density = 0;
    for (size_t i = 0; i < means_.size(); ++i) {
      if (sds_[i] == 0) {
        below += x >= means_[i] ? 1 : 0;
        continue;
      }
      const double scale = 1 / (std::numbers::sqrt2 * sds_[i]);
      const double t = (x - means_[i]) * scale;
      below += 0.5 * std::erfc(-t);
      density += std::numbers::inv_sqrtpi * scale * std::exp(-t * t);
    }
    return {below / count(), density / count()};
  }

  std::vector<double> means_;
  std::vector<double> sds_;
  double mean_ = 0;
  double variance_ = 0;
  bool has_spread_ = false;
};

}  // namespace

std::vector<Column> MixtureColumns(std::span<const Prediction> points, const Execution& execution) {
  constexpr size_t kRowsAtOnce = 256;
  const size_t rows = points.front().means.size();
  std::vector<Column> columns;
  for (const char* name : {"mean", "variance", "sd", "q05", "median", "q95"}) {
    columns.push_back({name, std::vector<double>(rows)});
  }
  execution.For(DivideUp(rows, kRowsAtOnce), [&](size_t block) {
    NormalMixture mixture;
    for (size_t row = block * kRowsAtOnce; row < std::min(rows, (block + 1) * kRowsAtOnce); ++row) {
      mixture.Load(points, row);
      columns[0].numbers[row] = mixture.mean();
      columns[1].numbers[row] = mixture.variance();
      columns[2].numbers[row] = std::sqrt(mixture.variance());
      for (size_t i = 0; i < kBandLevels.size(); ++i) {
        columns[3 + i].numbers[row] = mixture.Quantile(kBandLevels[i]);
      }
    }
  });
  return columns;
}

}  // namespace steelyard
