#include "core/terms/bank/checks/bank_checks.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "core/base/thinning.h"
#include "core/terms/bank/checks/coverage.h"
#include "core/terms/bank/checks/directions.h"
#include "core/terms/bank/checks/proposal.h"
#include "core/terms/checks/density_factors.h"
#include "core/terms/checks/statistics.h"

namespace steelyard {
namespace {

constexpr std::string_view kMisfitAdvice =
    "The reweighted bank does not look like the data, so the estimates and their error bars may be "
    "wrong. See the report's histograms, and check the model and the bank's cuts.";

// Names the bins from one tally to another.
using DescribeBins = absl::FunctionRef<std::string(size_t, size_t)>;

Finding JudgeCounts(std::string_view name, const CountPools::Comparison& found, size_t degrees,
                    DescribeBins describe) {
  return {.name = name,
          .detail = DescribeChiSquare(found.pearson, degrees),
          .statistic = found.pearson,
          .p_value = ChiSquareTail(found.lesser(), degrees),
          .advice = Cat(absl::StrFormat("The worst is %.0f data where %.1f are expected, at ",
                                        found.worst.observed, found.worst.expected),
                        describe(found.worst_first, found.worst_last), ". ", kMisfitAdvice)};
}

// These bins are not the likelihood's, and enough data would show the faintest flaw in them. So the
// misfit is measured against the counts themselves. No parameter is taken as fitted.
Finding CompareAlong(std::string_view name, const std::string& direction,
                     std::span<const Tally> tallies, bool matched, DescribeBins describe,
                     const CheckContext& context) {
  // Of the mean square of the counts' relative errors. A normal of 20% the wrong width has this.
  constexpr double kMostMisplaced = 0.1;
  const CountPools pools(tallies, matched);
  if (pools.degrees() == 0) return Finding::NotChecked(name, "there are too few data to compare");
  const CountPools::Comparison found = pools.Compare(tallies);
  double data = 0;
  for (const Tally& tally : tallies) data += tally.observed;
  Finding finding = JudgeCounts(name, found, pools.degrees(), describe);
  finding.detail = Cat("the data and the bank differ most along ", direction, ": ", finding.detail);
  finding.concern =
      ConcernIf(WeightedMisfit(context, found.lesser() - pools.degrees()) > kMostMisplaced * data);
  return finding;
}

bool IsMatched(const v1::BinnedTerm::Normalization normalize) {
  return normalize == v1::BinnedTerm::DATA;
}

std::vector<Tally> TalliesOfGroups(const GroupedSum& sum, const GroupWeights& weights) {
  const std::vector<double> expected = sum.ExpectedCounts(weights);
  std::vector<Tally> tallies;
  for (const Group& group : sum.groups()) {
    const double count = expected[tallies.size()];
    const double variance = count == 0 ? 0 : count * count * weights.spread[tallies.size()];
    tallies.push_back({static_cast<double>(group.data), count, variance, group.stratum});
  }
  return tallies;
}

Finding CompareBins(const BankAndData& term, std::span<const Tally> tallies,
                    const CheckContext& context) {
  // Each costs a pass over the bank. This many give the degrees of freedom to about one.
  constexpr size_t kDrawsOfABank = 24;
  // A survey's mocks never match it in every bin, and most bins bear little on any parameter.
  constexpr double kMostDispersionOfCounts = 2;
  const CountPools pools(tallies, IsMatched(context.term.binned().normalize()));
  if (pools.degrees() == 0)
    return Finding::NotChecked(kMisfit, "there are too few data in each stratum to compare");
  const CountPools::Comparison found = pools.Compare(tallies);
  const auto chi_square = [&](std::span<const double> point) {
    const GroupWeights weights = term.sum.Weigh(point, context.execution);
    return pools.Compare(TalliesOfGroups(term.sum, weights)).deviance;
  };
  const size_t degrees = pools.degrees() - FittedDegrees(context, pools.degrees(), found.deviance,
                                                         kDrawsOfABank, chi_square);
  Finding finding = JudgeCounts(kMisfit, found, degrees, [&](size_t first, size_t last) {
    return Cat(term.sum.grid().Describe(term.sum.groups()[first].cell),
               first == last ? "" : Cat(" and the next ", last - first, " bins"));
  });
  finding.detail += Cat(", in ", tallies.size(), " bins",
                        pools.size() < tallies.size() ? Cat(" pooled into ", pools.size()) : "");
  finding.concern =
      ConcernIf(WeightedMisfit(context, found.lesser() / degrees) > kMostDispersionOfCounts);
  return finding;
}

// Sparse bins hide what their sums along an axis show plainly.
std::vector<Finding> CompareProjections(const BankAndData& term, std::span<const Tally> tallies,
                                        const CheckContext& context) {
  const Grid& grid = term.sum.grid();
  std::vector<std::vector<Tally>> projections;
  projections.reserve(grid.axes.size());
  for (const Axis& axis : grid.axes) projections.emplace_back(axis.size());
  for (size_t i = 0; i < tallies.size(); ++i) {
    const std::vector<size_t> places = grid.Locate(term.sum.groups()[i].cell);
    for (size_t axis = 0; axis < places.size(); ++axis)
      projections[axis][places[axis]] += tallies[i];
  }
  const v1::BinnedTerm& spec = context.term.binned();
  const bool matched = IsMatched(spec.normalize());
  std::vector<Finding> findings;
  for (size_t axis = matched ? spec.reweighting().strata_size() : 0; axis < grid.axes.size();
       ++axis) {
    const Grid line{{grid.axes[axis]}};
    const auto describe = [&](size_t first, size_t last) {
      return Cat(line.Describe(first),
                 first == last ? "" : Cat(" and the next ", last - first, " bins"));
    };
    findings.push_back(CompareAlong(kResiduals, Quoted(grid.axes[axis].on), projections[axis],
                                    matched, describe, context));
  }
  return findings;
}

// The data's table, and then each bank's.
std::vector<const KeptRows*> TablesOf(const BankAndData& term) {
  std::vector<const KeptRows*> tables = {&term.data};
  for (const GroupedSum::Bank& bank : term.sum.banks()) tables.push_back(&bank.table);
  return tables;
}

absl::Status AddAxesAsDirections(const BankAndData& term, std::vector<std::string>& names,
                                 std::span<DirectionFormulas> formulas) {
  const std::vector<const KeptRows*> tables = TablesOf(term);
  for (const Axis& axis : term.sum.grid().axes) {
    if (axis.edges.empty()) continue;
    names.push_back(Quoted(axis.on));
    ASSIGN_OR_RETURN(const Formula formula, term.scope.key.Parse(axis.on));
    for (size_t i = 0; i < tables.size(); ++i) {
      ASSIGN_OR_RETURN(formulas[i].roots.emplace_back(),
                       tables[i]->MakeBinder(formulas[i].graph, term.scope.scope).Bind(formula));
    }
  }
  return absl::OkStatus();
}

// Enough to tell whether a mixture is normalised.
KeptRows SomeRowsOf(const GroupedSum& sum) {
  constexpr size_t kSomeRows = 1000;
  KeptRows some = sum.banks()[0].table;
  for (const uint32_t i : SpreadEvenly(sum.RowsOf(0).size(), kSomeRows)) {
    if (sum.RowsOf(0)[i] != kPadding) some.indices.push_back(sum.RowsOf(0)[i]);
  }
  return some;
}

// The columns that the density reads, what its distributions are of, and the density itself.
absl::StatusOr<std::vector<DirectionFormulas>> DirectionsOfDensity(
    const BankAndData& term, std::span<const ShownColumn> columns, std::vector<std::string>& names,
    const CheckContext& context) {
  const std::string& log_density = context.term.unbinned().reweighting().log_density();
  const std::vector<const KeptRows*> tables = TablesOf(term);
  std::vector<DensityFactors> read;
  const KeptRows bank = SomeRowsOf(term.sum);
  for (const KeptRows* table : {&term.data, &bank}) {
    ASSIGN_OR_RETURN(read.emplace_back(), DensityFactors::Read(term.scope, "log_density",
                                                               log_density, *table, context.best));
  }
  std::vector<DirectionFormulas> formulas(tables.size());
  const auto add = [&](std::string name, NodeId of_data, NodeId of_bank) {
    names.push_back(std::move(name));
    formulas[0].roots.push_back(FixParameters(read[0].graph, of_data, context.best));
    formulas[1].roots.push_back(FixParameters(read[1].graph, of_bank, context.best));
  };
  const auto leaf = [&](size_t table, const Column* column) {
    return read[table].graph.Leaf(Op::kColumn, column - tables[table]->table->columns.data());
  };
  for (const ShownColumn& column : columns)
    add(Quoted(column.axis.on), leaf(0, column.of_data), leaf(1, column.of_bank));
  for (size_t i = 0; i < read[0].factors.size() && read[0].factors.size() == read[1].factors.size();
       ++i) {
    const DensityFactors::Factor& factor = read[0].factors[i];
    if (read[0].graph[factor.x].op != Op::kColumn) add(factor.text, factor.x, read[1].factors[i].x);
  }
  add("log_density", read[0].root, read[1].root);
  for (size_t i = 0; i < tables.size(); ++i) formulas[i].graph = std::move(read[i].graph);
  return formulas;
}

}  // namespace

absl::StatusOr<std::vector<Finding>> CheckBinned(const BankAndData& term,
                                                 const CheckContext& context) {
  const GroupWeights weights = term.sum.Weigh(context.best, context.execution);
  const std::vector<Tally> tallies = TalliesOfGroups(term.sum, weights);
  std::vector<Finding> findings = {CompareBins(term, tallies, context)};
  if (term.sum.grid().axes.size() > 1) {
    if (auto projections = CompareProjections(term, tallies, context); !projections.empty())
      findings.push_back(Gravest(std::move(projections)));
  }

  std::vector<std::string> names;
  std::vector<DirectionFormulas> formulas(1 + term.sum.banks().size());
  RETURN_IF_ERROR(AddAxesAsDirections(term, names, formulas));
  const auto directions = MeasureDirections(term, names, formulas, {}, weights, context);
  findings.push_back(CheckBankCoverage(term, weights, directions, {}, HarmlessCount(term.data)));

  const v1::BinnedTerm& spec = context.term.binned();
  for (size_t i = 0; i < term.sum.banks().size(); ++i) {
    const GroupedSum::Bank& bank = term.sum.banks()[i];
    const v1::Reweighting& keys =
        spec.components().empty() ? spec.reweighting() : spec.components(i).reweighting();
    ASSIGN_OR_RETURN(findings.emplace_back(), CheckProposal(term.scope, keys, bank.table,
                                                            term.data.indices.size(), context));
    if (!bank.component.empty())
      findings.back().detail = Cat("for ", Quoted(bank.component), ", ", findings.back().detail);
  }
  return findings;
}

absl::StatusOr<std::vector<Finding>> CheckUnbinned(const BankAndData& term,
                                                   std::span<const ShownColumn> columns,
                                                   std::span<const uint32_t> strata,
                                                   const CheckContext& context) {
  // More strata would each hold too few data to show a gap.
  constexpr size_t kMostStrataApart = 100;
  const size_t groups = term.sum.groups().size();
  if (groups == 1 || groups > kMostStrataApart) strata = {};
  std::vector<std::string> names;
  ASSIGN_OR_RETURN(auto formulas, DirectionsOfDensity(term, columns, names, context));
  RETURN_IF_ERROR(AddAxesAsDirections(term, names, formulas));
  const GroupWeights weights = term.sum.Weigh(context.best, context.execution);
  const auto directions = MeasureDirections(term, names, formulas, strata, weights, context);

  std::vector<Finding> misfits;
  for (const Direction& direction : directions) {
    const auto describe = [&](size_t first, size_t last) {
      return absl::StrFormat("%s from %.4g to %.4g", direction.name, direction.edges[first],
                             direction.edges[last + 1]);
    };
    misfits.push_back(CompareAlong(kMisfit, direction.name, direction.tallies,
                                   IsMatched(context.term.unbinned().normalize()), describe,
                                   context));
  }
  ASSIGN_OR_RETURN(Finding proposal,
                   CheckProposal(term.scope, context.term.unbinned().reweighting(),
                                 term.sum.banks()[0].table, term.data.indices.size(), context));
  return std::vector{Gravest(std::move(misfits)),
                     CheckBankCoverage(term, weights, directions, strata, /*harmless=*/0),
                     std::move(proposal)};
}

std::vector<uint32_t> DrawSamples(const GroupedSum& events, const CheckContext& context) {
  Random random(0, Purpose::kAudit);
  std::vector<double> to_pass(events.groups().size());
  for (double& share : to_pass) share = random.Uniform();
  std::vector<uint32_t> rows(to_pass.size());
  const GroupWeights weights = events.Weigh(context.best, context.execution);
  events.VisitShares(context.best, weights, [&](const GroupedSum::Shares& tile) {
    for (size_t i = 0; i < tile.rows.size(); ++i) {
      if (tile.rows[i] == kPadding || to_pass[tile.groups[i]] <= 0) continue;
      to_pass[tile.groups[i]] -= tile.shares[i];
      rows[tile.groups[i]] = tile.rows[i];
    }
  });
  return rows;
}

}  // namespace steelyard
