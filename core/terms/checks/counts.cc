#include "core/terms/checks/counts.h"

#include <cmath>

#include "core/terms/checks/statistics.h"

namespace steelyard {
namespace {

// The textbook's least count for a chi-square, here with the expectation's own noise counted in.
constexpr double kFewestInAPool = 5;

bool IsFull(const Tally& pool) {
  return pool.expected > 0 &&
         pool.expected * pool.expected >= kFewestInAPool * (pool.expected + pool.variance);
}

// Of a negative binomial, which is a Poisson where the expectation is certain.
double DevianceOf(const Tally& pool) {
  const auto [k, mu, variance, stratum] = pool;
  const double shape = mu * mu / variance;
  const double rest =
      std::isfinite(shape) ? (k + shape) * std::log1p((k - mu) / (mu + shape)) : k - mu;
  return 2 * ((k > 0 ? k * std::log(k / mu) : 0) - rest);
}

// Scales the pools to the data by weighted least squares. The term scaled them by their plain sum,
// so an error in one noisy pool has shifted the expectations of all the others.
void MatchAgain(std::span<Tally> pools) {
  double observed = 0;
  double expected = 0;
  for (const Tally& pool : pools) {
    const double trust = pool.expected / (pool.expected + pool.variance);
    observed += trust * pool.observed;
    expected += trust * pool.expected;
  }
  const double scale = observed / expected;
  if (!(scale > 0)) return;
  for (Tally& pool : pools) {
    pool.expected *= scale;
    pool.variance *= scale * scale;
  }
}

}  // namespace

CountPools::CountPools(std::span<const Tally> tallies, bool matched) : matched_(matched) {
  Tally pool;
  for (size_t i = 0; i < tallies.size(); ++i) {
    pool += tallies[i];
    const bool last =
        i + 1 == tallies.size() || (matched && tallies[i + 1].stratum != tallies[i].stratum);
    if (!IsFull(pool) && !last) continue;
    // What is left over joins the pool before it, if its stratum has one.
    if (!IsFull(pool) && ends_.size() > (stratum_ends_.empty() ? 0 : stratum_ends_.back()))
      ends_.pop_back();
    ends_.push_back(i + 1);
    if (last) stratum_ends_.push_back(ends_.size());
    pool = {};
  }
}

CountPools::Comparison CountPools::Compare(std::span<const Tally> tallies) const {
  std::vector<Tally> pools(size());
  for (size_t i = 0, pool = 0; i < tallies.size(); ++i) {
    if (i == ends_[pool]) ++pool;
    pools[pool] += tallies[i];
  }
  for (size_t i = 0; matched_ && i < stratum_ends_.size(); ++i) {
    const size_t first = i == 0 ? 0 : stratum_ends_[i - 1];
    MatchAgain(std::span(pools).subspan(first, stratum_ends_[i] - first));
  }

  Comparison comparison;
  double largest = -1;
  for (size_t i = 0; i < pools.size(); ++i) {
    const Tally& pool = pools[i];
    if (pool.observed == 0 && pool.expected <= 0) continue;
    const double deviance = DevianceOf(pool);
    comparison.pearson +=
        std::pow(pool.observed - pool.expected, 2) / (pool.expected + pool.variance);
    comparison.deviance += deviance;
    if (deviance <= largest) continue;
    largest = deviance;
    comparison.worst = pool;
    comparison.worst_first = i == 0 ? 0 : ends_[i - 1];
    comparison.worst_last = ends_[i] - 1;
  }
  return comparison;
}

double ChanceOfSoMany(double count, double expected, double variance) {
  if (count == 0) return 1;
  if (!(expected > 0 && variance > 0)) return 0;
  return BetaCdf(variance / (variance + expected), count, expected * expected / variance);
}

}  // namespace steelyard
