#include "core/terms/bank/checks/coverage.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/base/text.h"
#include "core/terms/checks/statistics.h"

namespace steelyard {
namespace {

std::string DataLie(size_t count) { return Cat(count, count == 1 ? " datum lies" : " data lie"); }

std::string AdviceNaming(const KeptRows& data, std::span<const uint32_t> rows) {
  constexpr size_t kMostNamedRows = 10;
  std::string text = Cat("See table ", Quoted(data.name), ": ");
  for (size_t i = 0; i < std::min(rows.size(), kMostNamedRows); ++i)
    text += Cat(i == 0 ? "" : ", ", data.table->Locate(rows[i]));
  if (rows.size() > kMostNamedRows) text += Cat(" and ", rows.size() - kMostNamedRows, " more");
  return text +
         ". The fit is blind to what the model predicts there. Widen the bank, or cut the data and "
         "the bank alike.";
}

// The bins that hold one row expect about as many data as the empty ones do (Good 1953). If none
// holds just one, the empty ones together expect about what one row of the sparsest stands for.
Finding CheckEmptyBins(const BankAndData& term, const GroupWeights& weights) {
  const std::vector<Group>& groups = term.sum.groups();
  const std::vector<double> counts = term.sum.ExpectedCounts(weights);
  const size_t sparsest = std::ranges::min_element(groups, {}, &Group::rows) - groups.begin();
  const auto add = [](double count, Tally& tally) {
    tally.expected += count;
    tally.variance += count * count;
  };
  Tally empty;
  if (counts[sparsest] > 0) add(counts[sparsest] * weights.spread[sparsest], empty);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].rows == 1 && counts[i] > 0) add(counts[i], empty);
  }
  const size_t found = term.uncovered.indices.size();
  return {.name = kCoverage,
          .detail = absl::StrFormat("%s in bins with no bank row, where chance would put %.2g",
                                    DataLie(found), empty.expected),
          .statistic = static_cast<double>(found),
          .p_value = ChanceOfSoMany(found, empty.expected, empty.variance),
          .concern = Finding::Concern::kProblem,
          .advice = AdviceNaming(term.data, term.uncovered.indices)};
}

// Interleaving 0 is of the whole sample.
Finding JudgeGap(const BankAndData& term, const Direction& direction, size_t interleaving,
                 std::span<const uint32_t> strata, const Interleaving::Gap& gap, double harmless) {
  Finding finding{.name = kCoverage,
                  .detail = Cat(DataLie(gap.data),
                                gap.outer ? " beyond the bank's range" : " in a gap of the bank",
                                " along ", direction.name),
                  .statistic = static_cast<double>(gap.data),
                  .p_value = gap.chance,
                  .concern = ConcernIf(gap.data > harmless)};
  if (interleaving > 0)
    finding.detail +=
        Cat(", for ", term.sum.grid().Describe(term.sum.groups()[interleaving - 1].cell));
  if (gap.chance >= kChanceOfACaution) return finding;
  std::vector<uint32_t> rows;
  for (size_t i = 0; i < direction.values.size(); ++i) {
    if (gap.Holds(direction.values[i]) && (interleaving == 0 || strata[i] == interleaving - 1))
      rows.push_back(term.data.indices[i]);
  }
  finding.advice = AdviceNaming(term.data, rows);
  return finding;
}

}  // namespace

Finding CheckBankCoverage(const BankAndData& term, const GroupWeights& weights,
                          std::span<const Direction> directions, std::span<const uint32_t> strata,
                          double harmless) {
  std::vector<Finding> findings = {CheckEmptyBins(term, weights)};
  for (const Direction& direction : directions) {
    for (size_t i = 0; i < direction.interleavings.size(); ++i) {
      const Interleaving& interleaving = direction.interleavings[i];
      findings.push_back(JudgeGap(term, direction, i, strata, interleaving.Outer(), harmless));
      findings.push_back(
          JudgeGap(term, direction, i, strata, interleaving.Inner(), HarmlessCount(term.data)));
    }
  }
  Finding gravest = Gravest(std::move(findings));
  if (gravest.chance >= kChanceOfACaution)
    gravest.detail = "no more data lie where the bank has no rows than chance would put there";
  return gravest;
}

}  // namespace steelyard
