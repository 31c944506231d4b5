#include "core/infer/diagnostics/diagnostics.h"

#include <algorithm>
#include <boost/math/special_functions/erf.hpp>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "core/infer/diagnostics/autocorrelation.h"

namespace steelyard {
namespace {

constexpr double kHdiShare = 0.94;

// Blom's score. Ranks count from 1.
double NormalScore(double rank, size_t count) {
  using InDoubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  const double below = (rank - 0.375) / (static_cast<double>(count) + 0.25);
  return -std::numbers::sqrt2 * boost::math::erfc_inv(2 * below, InDoubles());
}

double Average(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

template <typename Function>
std::vector<double> Mapped(std::span<const double> values, Function function) {
  std::vector<double> mapped(values.size());
  std::ranges::transform(values, mapped.begin(), function);
  return mapped;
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
  if (values.empty() || !std::ranges::all_of(values, [](double x) { return std::isfinite(x); })) {
    return result;
  }
  // About the first value, so that a constant has exactly that mean.
  result.mean = values[0] + Average(Mapped(values, [&](double x) { return x - values[0]; }));
  const auto square = [&](double x) { return (x - result.mean) * (x - result.mean); };
  const std::vector<double> squares = Mapped(values, square);
  const double variance = Average(squares);
  result.sd = std::sqrt(variance * values.size() / static_cast<double>(values.size() - 1));

  const std::vector<double> split = Split(values);
  std::vector<Ranked> ranked(split.size());
  for (size_t i = 0; i < split.size(); ++i) ranked[i] = {split[i], i};
  const auto lower = [](const Ranked& a, const Ranked& b) { return a.value < b.value; };
  boost::sort::pdqsort_branchless(ranked.begin(), ranked.end(), lower);
  std::vector<double> sorted(values.begin(), values.end());
  if (split.size() == values.size()) {
    std::ranges::transform(ranked, sorted.begin(), &Ranked::value);
  } else {
    boost::sort::pdqsort(sorted.begin(), sorted.end());
  }
  SetQuantiles(sorted, result);
  if (shape_.draws < kLeastDraws || HasConstantChain(values, shape_)) return result;

  result.mcse_mean = result.sd / std::sqrt(EffectiveSize(split, halves_));
  const double spread =
      Average(Mapped(squares, [&](double s) { return std::pow(s - variance, 2); }));
  result.mcse_sd = std::sqrt(spread / EffectiveSize(Split(squares), halves_) / variance / 4);
  const auto ess_below = [&](double limit) {
    return EffectiveSize(Mapped(split, [&](double x) { return x <= limit ? 1.0 : 0.0; }), halves_);
  };
  result.ess_tail = std::fmin(ess_below(result.q05), ess_below(result.q95));
  const std::vector<double> scores = NormalScores(ranked);
  result.ess_bulk = EffectiveSize(scores, halves_);

  // Distances from the median: those on each side of it are in order already.
  const auto middle = std::ranges::lower_bound(ranked, result.median, {}, &Ranked::value);
  for (Ranked& item : ranked) item.value = std::abs(item.value - result.median);
  std::reverse(ranked.begin(), middle);
  std::inplace_merge(ranked.begin(), middle, ranked.end(), lower);
  result.r_hat = std::fmax(RHat(scores, halves_), RHat(NormalScores(ranked), halves_));
  return result;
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
