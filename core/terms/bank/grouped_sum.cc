#include "core/terms/bank/grouped_sum.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/terms/bank/sweep.h"

namespace steelyard {
namespace {

// Enough for the arithmetic to hide the time that a block takes to come from memory.
constexpr size_t kPointsTogether = 8;
// Columns larger than a core's own cache come more slowly than the arithmetic takes them.
constexpr size_t kNearCacheBytes = size_t{1} << 20;
// A shorter block would not repay setting it up.
constexpr size_t kFewestRowsOfABlock = 256;

// Each block keeps a total for about each parameter, and those must not outweigh its rows.
bool AreLargeEnoughForBlocks(std::span<const Group> groups, size_t free_parameters) {
  size_t rows = 0;
  for (const Group& group : groups) rows += group.rows;
  return rows >= groups.size() * std::max(kFewestRowsOfABlock, 4 * free_parameters);
}

}  // namespace

std::vector<double> Pick(std::span<const double> values, std::span<const uint32_t> chosen) {
  std::vector<double> picked(chosen.size() + kLanes, 1);
  for (size_t i = 0; i < chosen.size(); ++i) picked[i] = values[chosen[i]];
  return picked;
}

GroupedSum::GroupedSum(Grid grid, std::vector<Group> groups, Statistic statistic,
                       size_t free_parameters)
    : grid_(std::move(grid)),
      groups_(std::move(groups)),
      statistic_(std::move(statistic)),
      formula_(statistic_, groups_),
      strands_(groups_.size(),
               !formula_.reads_spread() && AreLargeEnoughForBlocks(groups_, free_parameters)) {}

absl::StatusOr<GroupedSum> GroupedSum::Make(std::vector<Source> sources, Grid grid,
                                            std::vector<Group> groups, Statistic statistic,
                                            const TermContext& context) {
  GroupedSum sum(std::move(grid), std::move(groups), std::move(statistic), context.free_parameters);
  for (Source& source : sources) RETURN_IF_ERROR(sum.AddBank(std::move(source), context));
  for (const uint32_t group : sum.formula_.order())
    sum.leaders_.push_back(sum.strands_.leaders[group]);
  return sum;
}

absl::Status GroupedSum::AddBank(Source source, const TermContext& context) {
  const size_t first_block = strands_.block_count();
  const size_t first = strands_.rows.size();
  std::vector<uint32_t> negative_rows;
  std::vector<uint32_t> negative_groups;
  for (const uint32_t i : source.negative) {
    negative_rows.push_back(source.table->indices[i]);
    negative_groups.push_back(std::exchange(source.groups[i], kNoGroup));
  }
  strands_.Append(source.table->indices, std::exchange(source.groups, {}), context.free_parameters);
  const size_t positive_strands = strands_.size();
  strands_.Append(negative_rows, negative_groups, context.free_parameters);
  for (size_t i = positive_strands; i < strands_.size(); ++i) strands_.negatives.push_back(i);
  // Padding repeats the row before it in its lane, so that it takes no slow path.
  std::vector<uint32_t> rows(strands_.rows.begin() + first, strands_.rows.end());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] == kPadding) rows[i] = rows[i < kLanes ? 0 : i - kLanes];
  }
  ASSIGN_OR_RETURN(RowFunction log_weight,
                   context.Stage(std::move(source.graph), {{source.log_weight}},
                                 {source.table->table.get(), rows}));
  ASSIGN_OR_RETURN(RowFunction weight, log_weight.Exponentiated());
  banks_.push_back({{.name = source.table->name, .table = source.table->table},
                    std::move(source.formula),
                    std::move(source.component),
                    std::move(log_weight),
                    std::move(weight),
                    first_block,
                    first});
  return absl::OkStatus();
}

std::span<const uint32_t> GroupedSum::RowsOf(size_t bank) const {
  return std::span(strands_.rows).subspan(banks_[bank].first_position, banks_[bank].weight.rows());
}

void GroupedSum::AddTo(std::span<Evaluation> evaluations, double weight,
                       const Execution& execution) const {
  const auto start = [&](Weights kind, const Evaluation& at) {
    return std::make_unique<Sweep>(*this, kind, at, weight);
  };
  const size_t together = evaluations.size() == 1 ? 1 : GroupedSum::points_together();
  for (size_t first = 0; first < evaluations.size(); first += together) {
    absl::InlinedVector<Evaluation*, kPointsTogether> swept;
    absl::InlinedVector<std::unique_ptr<Sweep>, kPointsTogether> sweeps;
    for (size_t i = first; i < std::min(evaluations.size(), first + together); ++i) {
      if (!std::isfinite(evaluations[i].value)) continue;
      swept.push_back(&evaluations[i]);
      sweeps.push_back(start(Weights::kPlain, evaluations[i]));
    }
    Sweep::Run(sweeps, execution);
    for (size_t i = 0; i < sweeps.size(); ++i) {
      if (!std::isfinite(sweeps[i]->value())) {
        sweeps[i].reset();
        sweeps[i] = start(Weights::kLog, *swept[i]);
        Sweep::Run({&sweeps[i], 1}, execution);
      }
      swept[i]->value += weight * sweeps[i]->value();
    }
  }
}

// Only for columns beyond that cache, and not if the points' working memory would crowd them too.
size_t GroupedSum::points_together() const {
  size_t columns = 0;
  for (const Bank& bank : banks_) columns += bank.log_weight.bytes();
  const size_t working = kPointsTogether * GroupedSum::evaluation_bytes();
  return columns > std::max(kNearCacheBytes, 4 * working) ? kPointsTogether : 1;
}

size_t GroupedSum::bytes() const {
  size_t bytes = strands_.bytes() + formula_.bytes() + groups_.size() * sizeof(Group);
  for (const Bank& bank : banks_) bytes += bank.log_weight.bytes() + bank.weight.code_bytes();
  return bytes;
}

size_t GroupedSum::evaluation_bytes() const {
  size_t totals = 0;
  for (const Bank& bank : banks_) totals = std::max(totals, bank.log_weight.totals());
  // A sweep has three sums for each strand. A group has those, three slopes, mu and log_mu.
  return (3 * strands_.size() + 8 * groups_.size() + totals * strands_.block_count()) *
         sizeof(double);
}

std::vector<const RowFunction*> GroupedSum::row_functions() const {
  std::vector<const RowFunction*> functions;
  functions.reserve(banks_.size());
  for (const Bank& bank : banks_) functions.push_back(&bank.log_weight);
  return functions;
}

GroupWeights GroupedSum::Weigh(std::span<const double> point, const Execution& execution) const {
  GroupWeights weights{std::vector(groups_.size(), kNaN), std::vector(groups_.size(), kNaN)};
  for (const Weights kind : {Weights::kPlain, Weights::kLog}) {
    Sweep sweep(*this, kind, {point}, 0);
    const std::optional<GroupFormula::Arrays> sums = sweep.SumWeights(execution);
    if (!sums) continue;
    for (size_t i = 0; i < leaders_.size(); ++i) {
      weights.log_total[formula_.order()[i]] = sums->log_total[i];
      weights.spread[formula_.order()[i]] = sums->spread[i];
    }
    weights.kind = kind;
    break;
  }
  return weights;
}

void GroupedSum::VisitShares(std::span<const double> point, const GroupWeights& weights,
                             absl::FunctionRef<void(const Shares&)> visit) const {
  const ScratchArrays of_strands(strands_.size());
  const auto factors = of_strands.As<ShareFactors>();
  const bool plain = weights.kind == Weights::kPlain;
  for (size_t i = 0; i < strands_.size(); ++i) {
    factors.log_total[i] = weights.log_total[strands_.groups[i]];
    factors.linear[i] = plain ? 0 : 1;
    factors.square[i] = plain ? std::exp(-factors.log_total[i]) : 0;
  }
  for (const uint32_t i : strands_.negatives) (plain ? factors.square : factors.linear)[i] *= -1;
  const Sweep sweep(*this, weights.kind, {point}, 0);
  std::array<uint32_t, kTileRows> groups{};
  for (size_t block = 0; block < strands_.block_count(); ++block) {
    sweep.ForEachTileOf(block, false, [&](size_t bank, const StrandTile& tile, auto& tiles) {
      for (size_t i = 0, bundle = tile.bundle; i < tile.values.size(); i += kLanes) {
        if (tile.first + i == strands_.starts[bundle + 1]) ++bundle;
        std::copy_n(&strands_.groups[bundle * kLanes], kLanes, &groups[i]);
      }
      ScaleShares(tile, factors, tiles.seed(0));
      visit({bank, tile.first, std::span(strands_.rows).subspan(tile.first, tile.values.size()),
             groups.data(), tiles.seed(0)});
      return true;
    });
  }
}

std::vector<double> GroupedSum::ExpectedCounts(const GroupWeights& weights) const {
  const std::vector<uint32_t>& order = formula_.order();
  const ScratchArrays work(order.size());
  formula_.Expect({Pick(weights.log_total, order).data(), nullptr}, work[0], work[1]);
  std::vector<double> counts(groups_.size());
  for (size_t i = 0; i < order.size(); ++i) counts[order[i]] = work[0][i];
  return counts;
}

std::vector<double> GroupedSum::Pointwise(std::span<const double> point,
                                          const Execution& execution) const {
  const GroupWeights weights = Weigh(point, execution);
  const std::vector<uint32_t>& order = formula_.order();
  std::vector<double> ordered(order.size());
  formula_.Evaluate(point, {.log_total = Pick(weights.log_total, order).data(),
                            .spread = Pick(weights.spread, order).data(),
                            .values = ordered.data()});
  std::vector<double> values(groups_.size());
  for (size_t i = 0; i < order.size(); ++i) values[order[i]] = ordered[i];
  return values;
}

std::string GroupedSum::DescribeEmpty(const Group& group) const {
  return Cat("no bank row has any weight for the ", group.data, " data of ",
             grid_.Describe(group.cell));
}

std::string GroupedSum::Explain(std::span<const double> point) const {
  std::string cause;
  const Sweep sweep(*this, Weights::kLog, {point}, 0);
  for (size_t block = 0; block < strands_.block_count() && cause.empty(); ++block) {
    sweep.ForEachTileOf(block, false, [&](size_t bank, const StrandTile& tile, auto&) {
      for (size_t i = 0; i < tile.values.size() && cause.empty(); ++i) {
        const uint32_t row = strands_.rows[tile.first + i];
        if (row == kPadding || tile.values[i] < kInfinity) continue;
        cause = Cat(banks_[bank].formula, " is ", tile.values[i], " for ",
                    banks_[bank].table.Name(row));
      }
      return cause.empty();
    });
  }
  if (!cause.empty()) return cause;
  const GroupWeights weights = Weigh(point, {});
  for (size_t i = 0; i < groups_.size(); ++i) {
    if (std::isnan(weights.log_total[i])) {
      return Cat("the negative weights outweigh the rest for ", grid_.Describe(groups_[i].cell),
                 ": use coarser bins, or a larger bank");
    }
    if (groups_[i].data > 0 && weights.log_total[i] == -kInfinity) return DescribeEmpty(groups_[i]);
  }
  return "the expected counts overflow";
}

}  // namespace steelyard
