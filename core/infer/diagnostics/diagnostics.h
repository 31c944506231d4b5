// Summaries of Markov chains, with the rank-normalised diagnostics of Vehtari, Gelman, Simpson,
// Carpenter and Buerkner (2021), as R's `posterior` computes them.
//
// The walkers of an ensemble are not independent chains. R-hat compares whole ensembles, and an
// effective size comes from the autocorrelation of each ensemble's mean over its walkers.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/base/numbers.h"

namespace steelyard {

// Of each chain, for its halves to have an autocorrelation.
inline constexpr size_t kLeastDraws = 6;

// Values are laid out by chain, then by draw, then by walker.
struct ChainShape {
  size_t chains = 1;
  size_t draws = 0;
  size_t walkers = 1;

  size_t per_chain() const { return draws * walkers; }
  size_t size() const { return chains * per_chain(); }
};

// Everything is NaN if a value is not finite. The errors, effective sizes and R-hat are NaN if
// some chain is constant, or has fewer than kLeastDraws.
struct Diagnostics {
  double mean = kNaN;
  double sd = kNaN;
  double median = kNaN;
  double q05 = kNaN;
  double q95 = kNaN;
  // The narrowest interval that holds 94% of the values.
  double hdi_low = kNaN;
  double hdi_high = kNaN;
  double mcse_mean = kNaN;
  double mcse_sd = kNaN;
  double ess_bulk = kNaN;
  double ess_tail = kNaN;
  double r_hat = kNaN;
};

// Holds what all quantities of one shape share. Thread-safe.
class Diagnostician {
 public:
  explicit Diagnostician(const ChainShape& shape);

  Diagnostics Diagnose(std::span<const double> values) const;

 private:
  struct Ranked {
    double value;
    size_t index;
  };

  static std::vector<Ranked> Rank(std::span<const double> values, double mean, double sd);
  static std::vector<Ranked> RankDistances(std::span<const Ranked> sorted, double centre);
  std::vector<double> Split(std::span<const double> values) const;
  std::vector<double> NormalScores(std::span<const Ranked> sorted) const;

  ChainShape shape_;
  // Each chain cut in two, without its middle draw if it has one.
  ChainShape halves_;
  // The normal score of each rank among the halves' values.
  std::vector<double> scores_;
};

}  // namespace steelyard
