// A bank dealt at random into folds. One pass over the bank sums each fold apart, and then
// gives the likelihood that any union of folds would have given alone.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <vector>

#include "core/terms/bank/bank_term.h"

namespace steelyard {

inline constexpr size_t kFolds = 16;
using FoldSet = std::bitset<kFolds>;

// Without the term's name.
v1::BankHealth HealthOf(const BankTerm& term, std::span<const double> point,
                        const Execution& execution);

// Immutable and thread-safe. The term must outlive it.
class BankFolds {
 public:
  struct Result {
    // For each part: its log-likelihood less the whole bank's, up to a constant.
    std::vector<double> differences;
    v1::BankHealth health;
  };

  // A row's fold depends only on the seed and its place in its table, so terms that share a
  // bank agree on it.
  BankFolds(const BankTerm& term, std::span<const FoldSet> parts, uint64_t seed);

  Result Evaluate(std::span<const double> point) const;

 private:
  struct Part {
    std::vector<uint8_t> folds;
    // Makes up for the rows that it lacks.
    double log_scale;
    BankTerm::Score score;
  };

  const BankTerm& term_;
  // For each position of the bank.
  std::vector<uint8_t> folds_;
  BankTerm::Score whole_;
  std::vector<Part> parts_;
};

}  // namespace steelyard
