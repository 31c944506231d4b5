#include "core/terms/bank/checks/directions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace steelyard {
namespace {

std::vector<std::vector<double>> ValuesAlong(const DirectionFormulas& formulas, const Rows& rows,
                                             const Execution& execution) {
  std::vector values(formulas.roots.size(), std::vector<double>(rows.size()));
  std::vector<double*> destinations;
  destinations.reserve(values.size());
  for (std::vector<double>& along : values) destinations.push_back(along.data());
  EvaluateColumns(formulas.graph, formulas.roots, rows, destinations, execution);
  return values;
}

// Each edge lies midway between two data, which keeps rounded data in step with an exact bank.
std::vector<double> EdgesOfEqualCounts(std::vector<double> values) {
  constexpr size_t kMostBins = 20;
  constexpr size_t kFewestDataOfABin = 8;
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  std::ranges::sort(values);
  const size_t bins = std::min(kMostBins, values.size() / kFewestDataOfABin);
  std::vector<double> edges = {-kInfinity};
  for (size_t i = 1; i < bins; ++i) {
    const auto [first, last] =
        std::ranges::equal_range(values, values[i * values.size() / bins - 1]);
    // A value that many data share gets a bin to itself.
    for (const auto above : {last - first > 1 ? first : last, last}) {
      if (above == values.begin() || above == values.end()) continue;
      const double edge = std::midpoint(above[-1], above[0]);
      if (edge > edges.back()) edges.push_back(edge);
    }
  }
  edges.push_back(kInfinity);
  return edges;
}

Direction LayOutData(std::string name, std::vector<double> values, std::span<const uint32_t> strata,
                     size_t stratum_count) {
  Direction direction{.name = std::move(name), .edges = EdgesOfEqualCounts(values)};
  direction.tallies.resize(direction.edges.size() - 1);
  for (const double value : values) {
    if (!std::isnan(value)) ++direction.tallies[FindBin(direction.edges, value)].observed;
  }
  direction.interleavings.emplace_back(values);
  std::vector<std::vector<double>> of_strata(strata.empty() ? 0 : stratum_count);
  for (size_t i = 0; i < strata.size(); ++i) of_strata[strata[i]].push_back(values[i]);
  for (std::vector<double>& own : of_strata) direction.interleavings.emplace_back(std::move(own));
  direction.values = std::move(values);
  return direction;
}

// Rows of one bank, with their groups and how many data each stands for.
struct BankBatch {
  size_t bank = 0;
  std::vector<uint32_t> rows = {};
  std::vector<uint32_t> groups = {};
  std::vector<double> counts = {};
};

void AddBatch(const BankBatch& batch, std::span<const double> values, Direction& direction) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) continue;
    const double count = batch.counts[i];
    direction.interleavings[0].Add(values[i], count);
    if (direction.interleavings.size() > 1)
      direction.interleavings[1 + batch.groups[i]].Add(values[i], count);
    Tally& tally = direction.tallies[FindBin(direction.edges, values[i])];
    tally.expected += count;
    tally.variance += count * count;
  }
}

}  // namespace

std::vector<Direction> MeasureDirections(const BankAndData& term,
                                         std::span<const std::string> names,
                                         std::span<const DirectionFormulas> formulas,
                                         std::span<const uint32_t> strata,
                                         const GroupWeights& weights, const CheckContext& context) {
  // Enough to repay compiling the formulas, and little memory however large the bank is.
  constexpr size_t kRowsOfABatch = 32'768;
  if (names.empty()) return {};
  const Execution& execution = context.execution;
  std::vector<Direction> directions;
  for (std::vector<double>& values : ValuesAlong(formulas[0], term.data.rows(), execution)) {
    directions.push_back(
        LayOutData(names[directions.size()], std::move(values), strata, term.sum.groups().size()));
  }

  BankBatch batch;
  const auto start_batch = [&](size_t bank) {
    if (!batch.rows.empty() && !execution.stopped()) {
      const Rows rows{term.sum.banks()[batch.bank].table.table.get(), batch.rows};
      const auto values = ValuesAlong(formulas[1 + batch.bank], rows, execution);
      execution.For(values.size(), [&](size_t i) { AddBatch(batch, values[i], directions[i]); });
    }
    batch = {.bank = bank};
  };
  const std::vector<double> expected = term.sum.ExpectedCounts(weights);
  term.sum.VisitShares(context.best, weights, [&](const GroupedSum::Shares& tile) {
    if (tile.bank != batch.bank || batch.rows.size() >= kRowsOfABatch) start_batch(tile.bank);
    for (size_t i = 0; i < tile.rows.size(); ++i) {
      if (tile.rows[i] == kPadding) continue;
      const double of_group = expected[tile.groups[i]];
      batch.rows.push_back(tile.rows[i]);
      batch.groups.push_back(tile.groups[i]);
      batch.counts.push_back(of_group > 0 ? tile.shares[i] * of_group : 0);
    }
  });
  start_batch(0);
  return directions;
}

}  // namespace steelyard
