// How evenly the weight is spread over a bank, and what parts of the bank would have given alone.

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>

#include "core/base/random.h"
#include "core/terms/bank/grouped_sum.h"

namespace steelyard {
namespace {

// Of w and of w^2. As one vector, both take one addition.
using FoldSums = double __attribute__((vector_size(2 * sizeof(double))));

// The mixing function of SplitMix64, which needs no stream for a row.
uint8_t FoldOf(uint32_t row, uint64_t key) {
  uint64_t bits = key + row * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  return ((bits ^ (bits >> 27)) * 0x94d049bb133111eb) / (UINT64_MAX / kFolds + 1);
}

}  // namespace

// Follows the banks' weights as their rows go by.
class HealthMeter {
 public:
  HealthMeter(const GroupedSum& sum, const GroupWeights& weights)
      : sum_(sum),
        weights_(weights),
        group_weights_(weights.log_total),
        banks_(sum.banks().size()) {
    const double shift = std::max(std::ranges::max(group_weights_), kLogOfNothing);
    for (double& weight : group_weights_) weight = std::exp(weight - shift);
  }

  void Add(const GroupedSum::Shares& tile) {
    Reading reading = banks_[tile.bank];
    for (size_t i = 0; i < tile.rows.size(); ++i) {
      const double weight = tile.shares[i] * group_weights_[tile.groups[i]];
      reading.total += weight;
      reading.squares += weight * weight;
      if (std::abs(weight) > reading.heaviest) [[unlikely]] {
        reading.heaviest = std::abs(weight);
        reading.heaviest_row = tile.rows[i];
      }
    }
    banks_[tile.bank] = reading;
  }

  // All zeros for a bank that has no weight, or an undefined one.
  std::vector<v1::BankHealth> Read() const {
    std::vector<v1::BankHealth> health(banks_.size());
    for (size_t i = 0; i < banks_.size(); ++i) {
      const Reading& bank = banks_[i];
      health[i].set_component(sum_.banks()[i].component);
      if (!(bank.squares > 0)) continue;
      health[i].set_effective_rows(bank.total * bank.total / bank.squares);
      health[i].set_heaviest_row(sum_.banks()[i].table.table->Locate(bank.heaviest_row));
      health[i].set_heaviest_share(bank.heaviest / std::abs(bank.total));
    }
    sum_.AmendHealth(weights_, health.front());
    return health;
  }

 private:
  struct Reading {
    double total = 0;
    double squares = 0;
    double heaviest = 0;
    uint32_t heaviest_row = 0;
  };

  const GroupedSum& sum_;
  const GroupWeights& weights_;
  std::vector<double> group_weights_;
  std::vector<Reading> banks_;
};

// One pass over the rows sums each fold apart, which gives the likelihood of any union of folds.
class BankFolds {
 public:
  BankFolds(const GroupedSum& sum, std::span<const FoldSet> unions, uint64_t seed) : sum_(sum) {
    const Strands& strands = sum.strands_;
    const uint64_t key = Random(seed, Purpose::kAudit).Bits();
    std::vector<std::array<size_t, kFolds>> counts(sum.groups().size());
    folds_.resize(strands.rows.size());
    for (size_t i = 0, bundle = 0; i < folds_.size(); ++i) {
      if (i == strands.starts[bundle + 1]) ++bundle;
      if (strands.rows[i] == kPadding) continue;
      folds_[i] = FoldOf(strands.rows[i], key);
      ++counts[strands.groups[bundle * kLanes + i % kLanes]][folds_[i]];
    }
    for (const FoldSet folds : unions) {
      Union& added = unions_.emplace_back();
      added.log_scale = std::log(static_cast<double>(kFolds) / folds.count());
      for (size_t fold = 0; fold < kFolds; ++fold) {
        if (folds[fold]) added.folds.push_back(fold);
      }
      std::vector<Group> groups = sum.groups();
      for (size_t i = 0; i < groups.size(); ++i) {
        groups[i].rows = 0;
        for (const uint8_t fold : added.folds) groups[i].rows += counts[i][fold];
      }
      if (sum.formula_.reads_rows() || std::ranges::count(groups, 0, &Group::rows) > 0)
        added.formula = std::make_unique<GroupFormula>(sum.statistic_, groups);
    }
  }

  Subsampled Evaluate(std::span<const double> point) const {
    const GroupWeights whole = sum_.Weigh(point, {});
    HealthMeter meter(sum_, whole);
    const size_t groups = sum_.groups().size();
    std::vector<std::array<FoldSums, kFolds>> sums(groups);
    sum_.VisitShares(point, whole, [&](const GroupedSum::Shares& tile) {
      meter.Add(tile);
      const uint8_t* const folds = &folds_[tile.first_position];
      for (size_t i = 0; i < tile.rows.size(); ++i) {
        const double share = tile.shares[i];
        sums[tile.groups[i]][folds[i]] += FoldSums{share, share * share};
      }
    });

    Subsampled result{.differences = {}, .health = meter.Read()};
    const double whole_value = Score(sum_.formula_, point, whole);
    std::vector<double> totals(groups + kLanes);
    GroupWeights weights{totals, totals};
    for (const Union& part : unions_) {
      for (size_t i = 0; i < groups; ++i) {
        FoldSums sum = {0, 0};
        for (const uint8_t fold : part.folds) sum += sums[i][fold];
        weights.log_total[i] = whole.log_total[i] + part.log_scale;
        totals[i] = sum[0];
        weights.spread[i] = sum[1];
      }
      FinishSums({weights.log_total.data(), totals.data(), weights.spread.data()}, groups, groups);
      const GroupFormula& formula = part.formula ? *part.formula : sum_.formula_;
      result.differences.push_back(Score(formula, point, weights) - whole_value);
    }
    return result;
  }

 private:
  struct Union {
    std::vector<uint8_t> folds;
    // Makes up for the rows that it lacks.
    double log_scale = 0;
    // Null if the whole bank's serves.
    std::unique_ptr<GroupFormula> formula;
  };

  static double Score(const GroupFormula& formula, std::span<const double> point,
                      const GroupWeights& weights) {
    return formula.Evaluate(point, {Pick(weights.log_total, formula.order()).data(),
                                    Pick(weights.spread, formula.order()).data()});
  }

  const GroupedSum& sum_;
  // For each position.
  std::vector<uint8_t> folds_;
  std::vector<Union> unions_;
};

std::vector<v1::BankHealth> GroupedSum::Health(std::span<const double> point,
                                               const Execution& execution) const {
  const GroupWeights weights = Weigh(point, execution);
  HealthMeter meter(*this, weights);
  if (!execution.stopped())
    VisitShares(point, weights, [&](const Shares& tile) { meter.Add(tile); });
  return meter.Read();
}

std::vector<Subsampler> GroupedSum::Subsample(std::span<const FoldSet> unions,
                                              uint64_t seed) const {
  return {std::bind_front(&BankFolds::Evaluate, std::make_shared<BankFolds>(*this, unions, seed))};
}

}  // namespace steelyard
