// Counts against their expectations, where bins may be sparse and expectations noisy.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace steelyard {

struct Tally {
  Tally& operator+=(const Tally& other) {
    observed += other.observed;
    expected += other.expected;
    variance += other.variance;
    return *this;
  }

  double observed = 0;
  double expected = 0;
  // Of `expected`, as from a bank's finite size.
  double variance = 0;
  // The tallies of a stratum are consecutive.
  uint32_t stratum = 0;
};

// Neighbouring tallies, pooled until each pool expects enough for chi-square to hold.
class CountPools {
 public:
  struct Comparison {
    // Pearson's chi-square overstates an excess in a small pool, and the deviance a deficit.
    double lesser() const { return std::min(pearson, deviance); }

    double pearson = 0;
    double deviance = 0;
    // The pool that fits worst, and its first and last tally.
    Tally worst = {};
    size_t worst_first = 0;
    size_t worst_last = 0;
  };

  // If `matched`, each stratum's expectations were scaled to its data. Otherwise strata are
  // ignored.
  CountPools(std::span<const Tally> tallies, bool matched);

  size_t size() const { return ends_.size(); }
  // Before any parameter is fitted.
  size_t degrees() const { return ends_.size() - (matched_ ? stratum_ends_.size() : 0); }

  // Of the same bins, perhaps at another point.
  Comparison Compare(std::span<const Tally> tallies) const;

 private:
  bool matched_;
  // Past the last tally of each pool, and past the last pool of each stratum.
  std::vector<size_t> ends_;
  std::vector<size_t> stratum_ends_;
};

// The chance of `count` or more, if their expectation is itself uncertain: a negative binomial.
double ChanceOfSoMany(double count, double expected, double variance);

}  // namespace steelyard
