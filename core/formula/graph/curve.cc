#include "core/formula/graph/curve.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/base/numbers.h"

namespace steelyard {
namespace {

constexpr std::array<size_t, 4> kNodeCounts = {16, 32, 64, 128};
// A series has converged if this many of its last terms are negligible. One may be so by chance.
constexpr size_t kSpareTerms = 3;
// Keeps the nodes apart where a column has only one value.
constexpr double kLeastHalfWidth = 1e-6;

// T_k at the i-th of n Chebyshev nodes, which increase with i, as table[i * n + k].
std::vector<double> ChebyshevTable(size_t n) {
  std::vector<double> table(n * n);
  for (size_t k = 0; k < n; ++k) {
    for (size_t i = 0; i < n; ++i) {
      table[i * n + k] = std::cos(std::numbers::pi * k * (n - i - 0.5) / n);
    }
  }
  return table;
}

const std::vector<double>& ChebyshevTableAt(size_t level) {
  static const auto tables = [] {
    std::array<std::vector<double>, kNodeCounts.size()> result;
    std::ranges::transform(kNodeCounts, result.begin(), ChebyshevTable);
    return result;
  }();
  return tables[level];
}

// How many terms are needed, or 0 if the last few still matter.
size_t ConvergedLength(std::span<const double> series, bool relative) {
  const double tolerance = Series::kTolerance * (relative ? std::max(1.0, std::abs(series[0])) : 1);
  size_t length = series.size();
  for (double dropped = 0; length > 2; --length) {
    dropped += std::abs(series[length - 1]);
    if (dropped > tolerance) break;
  }
  return length + kSpareTerms <= series.size() ? length : 0;
}

// Rewrites a Chebyshev series in powers of x - middle, by Clenshaw's recurrence on polynomials.
Series::Powers InPowers(std::span<const double> series, double middle, double half_width) {
  std::array<double, Series::kLongestInPowers> last{};
  std::array<double, Series::kLongestInPowers> next{};
  for (size_t k = series.size(); k-- > 0;) {
    const double slope = (k == 0 ? 1 : 2) / half_width;
    for (size_t i = 1; i < next.size(); ++i) next[i] = slope * last[i - 1] - next[i];
    next[0] = series[k] - next[0];
    std::swap(last, next);
  }
  return {series.size(), middle, last};
}

}  // namespace

double Curve::At(double x, std::span<const double> arguments, size_t output) const {
  Outputs outputs{};
  Sample({&x, 1}, arguments, output > 0, {&outputs, 1});
  return outputs[output];
}

Series::Series(const Curve& curve, std::span<const double> arguments, double low, double high,
               Wanted wanted)
    : middle_((low + high) / 2), half_width_(std::max((high - low) / 2, kLeastHalfWidth)) {
  for (size_t level = 0; level < kNodeCounts.size() && wanted.any(); ++level) {
    const size_t n = kNodeCounts[level];
    const std::vector<double>& table = ChebyshevTableAt(level);
    absl::InlinedVector<double, 16> xs(n);
    absl::InlinedVector<Curve::Outputs, 16> samples(n);
    for (size_t i = 0; i < n; ++i) xs[i] = middle_ + half_width_ * table[i * n + 1];
    curve.Sample(xs, arguments, (wanted >> 1).any(), samples);

    for (size_t output = 0; output < wanted.size(); ++output) {
      if (!wanted[output]) continue;
      absl::InlinedVector<double, 16> series(n);
      for (size_t i = 0; i < n; ++i) {
        const double sample = samples[i][output] * 2 / n;
        for (size_t k = 0; k < n; ++k) series[k] += table[i * n + k] * sample;
      }
      series[0] /= 2;
      const bool defined = std::isfinite(series[0]);
      series.resize(defined ? ConvergedLength(series, output > 0) : 0);
      if (series.size() <= kLongestInPowers) {
        powers_[output] = InPowers(series, middle_, half_width_);
      } else {
        chebyshev_[output].assign(series.begin(), series.end());
      }
      wanted[output] = defined && series.empty();
    }
  }
}

size_t Series::OffsetOfPowers(size_t series, size_t output) {
  return series * sizeof(Series) + offsetof(Series, powers_) + output * sizeof(Powers);
}

std::pair<double, double> FiniteRange(std::span<const double> values) {
  double low = kInfinity;
  double high = -kInfinity;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return low <= high ? std::pair(low, high) : std::pair(0.0, 0.0);
}

}  // namespace steelyard
