#include "core/infer/diagnostics/diagnostics.h"

#include <algorithm>
#include <boost/math/special_functions/erf.hpp>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include <utility>
#include "core/infer/diagnostics/autocorrelation.h"
#include "core/simd/arrays.h"

namespace steelyard {
namespace {

constexpr double kHdiShare = 0.94;

// Blom's score. Ranks count from 1.
double NormalScore(double rank, size_t count) {
  using InDoubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  const double below = (rank - 0.375) / (static_cast<double>(count) + 0.25);
  return -std::numbers::sqrt2 * boost::math::erfc_inv(2 * below, InDoubles());
}

std::vector<double> Less(std::span<const double> values, double amount) {
  std::vector<double> differences(values.begin(), values.end());
  AddToEach(-amount, differences);
  return differences;
}

// Linear between neighbours: R's type 7.
double SortedQuantile(std::span<const double> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  const double low = sorted[below];
  const double high = sorted[std::min(below + 1, sorted.size() - 1)];
  return low == high ? low : (1 - (place - below)) * low + (place - below) * high;
}

void SetQuantiles(std::span<const double> sorted, Diagnostics& result) {
  result.median = SortedQuantile(sorted, 0.5);
  result.q05 = SortedQuantile(sorted, 0.05);
  result.q95 = SortedQuantile(sorted, 0.95);
  const auto width = static_cast<size_t>(kHdiShare * sorted.size());
  size_t best = 0;
  for (size_t i = 1; i + width < sorted.size(); ++i) {
    if (sorted[i + width] - sorted[i] < sorted[best + width] - sorted[best]) best = i;
  }
  result.hdi_low = sorted[best];
  result.hdi_high = sorted[best + width];
}

bool HasConstantChain(std::span<const double> values, const ChainShape& shape) {
  for (size_t chain = 0; chain < shape.chains; ++chain) {
    const auto own = values.subspan(chain * shape.per_chain(), shape.per_chain());
    if (std::ranges::equal(own.subspan(shape.walkers), own.first(own.size() - shape.walkers))) {
      return true;
    }
  }
  return false;
}

}  // namespace

Diagnostician::Diagnostician(const ChainShape& shape)
    : shape_(shape),
      halves_{2 * shape.chains, shape.draws / 2, shape.walkers},
      scores_(halves_.size()) {
  for (size_t i = 0; i < scores_.size() / 2; ++i) {
    scores_[i] = NormalScore(static_cast<double>(i + 1), scores_.size());
    scores_[scores_.size() - 1 - i] = -scores_[i];
  }
}

Diagnostics Diagnostician::Diagnose(std::span<const double> values) const {
  Diagnostics result;
  if (values.empty() || !AllFinite(values)) {
    return result;
  }
  // About the first value, so that a constant has exactly that mean.
  result.mean = values[0] + SumOf(Less(values, values[0])) / values.size();
  std::vector<double> squares = Less(values, result.mean);
  SetProducts(squares, squares, squares);
  const double variance = SumOf(squares) / values.size();
  result.sd = std::sqrt(variance * values.size() / static_cast<double>(values.size() - 1));

  const std::vector<double> split = Split(values);
  const std::vector<Ranked> ranked = Rank(split, result.mean, result.sd);
  std::vector<double> sorted(values.begin(), values.end());
  if (split.size() == values.size()) {
    std::ranges::transform(ranked, sorted.begin(), &Ranked::value);
  } else {
    boost::sort::pdqsort(sorted.begin(), sorted.end());
  }
  SetQuantiles(sorted, result);
  if (shape_.draws < kLeastDraws || HasConstantChain(values, shape_)) return result;

  result.mcse_mean = result.sd / std::sqrt(EffectiveSize(split, halves_));
  AddToEach(-variance, squares);
  const double spread = Dot(squares, squares) / values.size();
  result.mcse_sd = std::sqrt(spread / EffectiveSize(Split(squares), halves_) / variance / 4);
  const auto ess_below = [&](double limit) {
    std::vector<double> is_below(split.size());
    const auto end = std::ranges::upper_bound(ranked, limit, {}, &Ranked::value);
    // Marking the other side instead leaves the effective size as it is, and may be less work.
    const bool lower = limit <= result.median;
    for (const Ranked& item : lower ? std::span(ranked.begin(), end) : std::span(end, ranked.end()))
      is_below[item.index] = 1;
    return EffectiveSize(is_below, halves_);
  };
  result.ess_tail = std::fmin(ess_below(result.q05), ess_below(result.q95));
  const std::vector<double> scores = NormalScores(ranked);
  result.ess_bulk = EffectiveSize(scores, halves_);

  result.r_hat = std::fmax(RHat(scores, halves_),
                           RHat(NormalScores(RankDistances(ranked, result.median)), halves_));
  return result;
}

// Deals the values into buckets, which leaves most draws all but in order.
std::vector<Diagnostician::Ranked> Diagnostician::Rank(std::span<const double> values, double mean,
                                                       double sd) {
  // The buckets cover this many sd, and those at the ends take the rest.
  constexpr double kCovered = 7;
  // Insertion takes the square of a bucket's size.
  constexpr uint32_t kLargestInserted = 64;
  const size_t count = 4 * values.size();
  const double scale = std::isnormal(count / (kCovered * sd)) ? count / (kCovered * sd) : 0;
  std::vector<uint32_t> buckets(values.size());
  std::vector<uint32_t> starts(count + 1);
  for (size_t i = 0; i < values.size(); ++i) {
    const double place = scale == 0 ? 0 : (values[i] - mean) * scale + count / 2.0;
    buckets[i] = static_cast<uint32_t>(std::min(std::max(place, 0.0), count - 1.0));
    ++starts[buckets[i]];
  }
  uint32_t largest = 0;
  uint32_t before = 0;
  for (uint32_t& start : starts) {
    largest = std::max(largest, start);
    const uint32_t size = std::exchange(start, before);
    before += size;
  }
  std::vector<Ranked> ranked(values.size());
  for (size_t i = 0; i < values.size(); ++i) ranked[starts[buckets[i]]++] = {values[i], i};
  if (largest > kLargestInserted) {
    boost::sort::pdqsort_branchless(
        ranked.begin(), ranked.end(),
        [](const Ranked& a, const Ranked& b) { return a.value < b.value; });
    return ranked;
  }
  for (size_t i = 1; i < ranked.size(); ++i) {
    for (size_t k = i; k > 0 && ranked[k].value < ranked[k - 1].value; --k)
      std::swap(ranked[k], ranked[k - 1]);
  }
  return ranked;
}

// The distances on each side of the centre are in order already, so the two sides are merged, from
// the far ends inwards.
std::vector<Diagnostician::Ranked> Diagnostician::RankDistances(std::span<const Ranked> sorted,
                                                                double centre) {
  std::vector<Ranked> distances(sorted.size());
  for (size_t low = 0, left = sorted.size(); left > 0; --left) {
    const size_t high = low + left - 1;
    const size_t is_low = centre - sorted[low].value > sorted[high].value - centre ? 1 : 0;
    const Ranked& farther = sorted[high - is_low * (high - low)];
    distances[left - 1] = {std::abs(farther.value - centre), farther.index};
    low += is_low;
  }
  return distances;
}

std::vector<double> Diagnostician::Split(std::span<const double> values) const {
  std::vector<double> split;
  split.reserve(halves_.size());
  for (size_t chain = 0; chain < shape_.chains; ++chain) {
    const auto own = values.subspan(chain * shape_.per_chain(), shape_.per_chain());
    split.insert(split.end(), own.begin(), own.begin() + halves_.per_chain());
    split.insert(split.end(), own.end() - halves_.per_chain(), own.end());
  }
  return split;
}

// Equal values share their mean rank.
std::vector<double> Diagnostician::NormalScores(std::span<const Ranked> sorted) const {
  std::vector<double> scores(sorted.size());
  for (size_t first = 0, last = 0; first < sorted.size(); first = ++last) {
    while (last + 1 < sorted.size() && sorted[last + 1].value == sorted[first].value) ++last;
    const double score =
        (first + last) % 2 == 0
            ? scores_[(first + last) / 2]
            : NormalScore(static_cast<double>(first + last) / 2 + 1, sorted.size());
    for (size_t i = first; i <= last; ++i) scores[sorted[i].index] = score;
  }
  return scores;
}

}  // namespace steelyard
