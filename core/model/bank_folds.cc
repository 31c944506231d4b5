#include "core/model/bank_folds.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/base/random.h"
#include "core/model/weights.h"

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
    std::array<double, 4> squares{};
    for (size_t i = 0; i < tile.rows.size(); ++i) {
      const double share = tile.shares[i] * bin_shares_[tile.bins[i]];
      squares[i % squares.size()] += share * share;
      if (share > heaviest_share_) [[unlikely]] {
        heaviest_share_ = share;
        heaviest_row_ = tile.rows[i];
      }
    }
    squares_ = std::accumulate(squares.begin(), squares.end(), squares_);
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

struct FoldSums {
  double sum = 0;
  double squares = 0;
};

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
    : term_(term), key_(Random(seed, Purpose::kAudit).Bits()) {
  std::vector<std::array<size_t, kFolds>> counts(term.bins().size());
  term.VisitRows([&](uint32_t row, uint32_t bin) { ++counts[bin][FoldOf(row)]; });
  const auto rows_of = [&](FoldSet folds) {
    std::vector<size_t> rows(counts.size());
    for (size_t bin = 0; bin < counts.size(); ++bin) {
      for (size_t fold = 0; fold < kFolds; ++fold) rows[bin] += folds[fold] ? counts[bin][fold] : 0;
    }
    return rows;
  };
  whole_ = term.ScoreWith(rows_of(FoldSet().set()));
  for (const FoldSet folds : parts) {
    parts_.push_back({folds, std::log(static_cast<double>(kFolds) / folds.count()),
                      term.ScoreWith(rows_of(folds))});
  }
}

// The mixing function of SplitMix64: a stream of Philox would cost more than the weights do.
size_t BankFolds::FoldOf(uint32_t row) const {
  uint64_t bits = key_ + row * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  return ((bits ^ (bits >> 27)) * 0x94d049bb133111eb) / (UINT64_MAX / kFolds + 1);
}

BankFolds::Result BankFolds::Evaluate(std::span<const double> point) const {
  const BinWeights whole = term_.Weigh(point, {});
  HealthMeter meter(whole);
  std::vector<std::array<FoldSums, kFolds>> sums(term_.bins().size());
  term_.VisitShares(point, whole, [&](const BankTerm::Shares& tile) {
    meter.Add(tile);
    for (size_t i = 0; i < tile.rows.size(); ++i) {
      FoldSums& fold = sums[tile.bins[i]][FoldOf(tile.rows[i])];
      fold.sum += tile.shares[i];
      fold.squares += tile.shares[i] * tile.shares[i];
    }
  });

  Result result{.differences = {}, .health = meter.Read(term_.bank().names)};
  const double whole_score = whole_(whole);
  const size_t room = sums.size() + kLanes;
  for (const Part& part : parts_) {
    BinWeights weights{whole.log_total, std::vector<double>(room)};
    weights.log_total.resize(room);
    std::vector<double> totals(room);
    for (size_t fold = 0; fold < kFolds; ++fold) {
      for (size_t bin = 0; bin < sums.size() && part.folds[fold]; ++bin) {
        totals[bin] += sums[bin][fold].sum;
        weights.spread[bin] += sums[bin][fold].squares;
      }
    }
    for (double& log_total : weights.log_total) log_total += part.log_scale;
    FinishSums({weights.log_total.data(), totals.data(), weights.spread.data()}, sums.size());
    result.differences.push_back(part.score(weights) - whole_score);
  }
  return result;
}

}  // namespace steelyard
