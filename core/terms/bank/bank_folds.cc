#include "core/terms/bank/bank_folds.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/random.h"
#include "core/terms/bank/weights.h"

namespace steelyard {
namespace {

// Follows the whole bank's weights as its rows go by.
class HealthMeter {
 public:
  explicit HealthMeter(const BinWeights& weights) : bin_shares_(weights.log_total) {
    const double shift = std::max(std::ranges::max(bin_shares_), kLogOfNothing);
    for (double& share : bin_shares_) share = std::exp(share - shift);
    const double total = std::accumulate(bin_shares_.begin(), bin_shares_.end(), 0.0);
    for (double& share : bin_shares_) share /= total;
  }

  void Add(const BankTerm::Shares& tile) {
    const double* const bin_shares = bin_shares_.data();
    double heaviest = heaviest_share_;
    // Two sums, so that neither waits for its own last addition.
    double squares = 0;
    double other_squares = 0;
    for (size_t i = 0; i < tile.rows.size(); ++i) {
      const double share = tile.shares[i] * bin_shares[tile.bins[i]];
      squares = std::exchange(other_squares, squares + share * share);
      if (share > heaviest) [[unlikely]] {
        heaviest = share;
        heaviest_row_ = tile.rows[i];
      }
    }
    heaviest_share_ = heaviest;
    squares_ += squares + other_squares;
  }

  // All zeros where the bank has no weight, or an undefined one.
  v1::BankHealth Read(const RowNames& names) const {
    v1::BankHealth health;
    if (!(squares_ > 0)) return health;
    health.set_effective_rows(1 / squares_);
    health.set_heaviest_row(names.Locate(heaviest_row_));
    health.set_heaviest_share(heaviest_share_);
    return health;
  }

 private:
  std::vector<double> bin_shares_;
  double squares_ = 0;
  double heaviest_share_ = 0;
  uint32_t heaviest_row_ = 0;
};

// Of w and of w^2. As one vector, both take one addition.
using FoldSums = double __attribute__((vector_size(2 * sizeof(double))));

// The mixing function of SplitMix64, which needs no stream for a row.
uint8_t FoldOf(uint32_t row, uint64_t key) {
  uint64_t bits = key + row * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  return ((bits ^ (bits >> 27)) * 0x94d049bb133111eb) / (UINT64_MAX / kFolds + 1);
}

}  // namespace

v1::BankHealth HealthOf(const BankTerm& term, std::span<const double> point,
                        const Execution& execution) {
  const BinWeights weights = term.Weigh(point, execution);
  HealthMeter meter(weights);
  if (!execution.stopped())
    term.VisitShares(point, weights, [&](const BankTerm::Shares& tile) { meter.Add(tile); });
  return meter.Read(term.bank().names);
}

BankFolds::BankFolds(const BankTerm& term, std::span<const FoldSet> parts, uint64_t seed)
    : term_(term) {
  const uint64_t key = Random(seed, Purpose::kAudit).Bits();
  folds_.reserve(term.bank().order.size());
  for (const uint32_t row : term.bank().order) folds_.push_back(FoldOf(row, key));
  std::vector<std::array<size_t, kFolds>> counts(term.bins().size());
  term.VisitRows([&](uint32_t row, uint32_t bin) { ++counts[bin][FoldOf(row, key)]; });
  const auto rows_of = [&](FoldSet folds) {
    std::vector<size_t> rows(counts.size());
    for (size_t bin = 0; bin < counts.size(); ++bin) {
      for (size_t fold = 0; fold < kFolds; ++fold) rows[bin] += folds[fold] ? counts[bin][fold] : 0;
    }
    return rows;
  };
  whole_ = term.ScoreWith(rows_of(FoldSet().set()));
  for (const FoldSet folds : parts) {
    Part& part = parts_.emplace_back(Part{
        {}, std::log(static_cast<double>(kFolds) / folds.count()), term.ScoreWith(rows_of(folds))});
    for (size_t fold = 0; fold < kFolds; ++fold) {
      if (folds[fold]) part.folds.push_back(fold);
    }
  }
}

BankFolds::Result BankFolds::Evaluate(std::span<const double> point) const {
  const BinWeights whole = term_.Weigh(point, {});
  HealthMeter meter(whole);
  const size_t bins = term_.bins().size();
  std::vector<std::array<FoldSums, kFolds>> sums(bins);
  term_.VisitShares(point, whole, [&](const BankTerm::Shares& tile) {
    meter.Add(tile);
    const uint8_t* const folds = &folds_[tile.rows.data() - term_.bank().order.data()];
    for (size_t i = 0; i < tile.rows.size(); ++i) {
      const double share = tile.shares[i];
      sums[tile.bins[i]][folds[i]] += FoldSums{share, share * share};
    }
  });

  Result result{.differences = {}, .health = meter.Read(term_.bank().names)};
  const double whole_score = whole_(whole);
  std::vector<double> totals(bins + kLanes);
  BinWeights weights{totals, totals};
  for (const Part& part : parts_) {
    for (size_t bin = 0; bin < bins; ++bin) {
      FoldSums sum = {0, 0};
      for (const uint8_t fold : part.folds) sum += sums[bin][fold];
      weights.log_total[bin] = whole.log_total[bin] + part.log_scale;
      totals[bin] = sum[0];
      weights.spread[bin] = sum[1];
    }
    FinishSums({weights.log_total.data(), totals.data(), weights.spread.data()}, bins, bins);
    result.differences.push_back(part.score(weights) - whole_score);
  }
  return result;
}

}  // namespace steelyard
