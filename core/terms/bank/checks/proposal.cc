#include "core/terms/bank/checks/proposal.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/base/thinning.h"
#include "core/base/variance.h"
#include "core/formula/graph/curve.h"
#include "core/model/blocks.h"
#include "core/model/scopes.h"
#include "core/model/simulation.h"
#include "core/terms/checks/counts.h"
#include "core/terms/checks/density_factors.h"
#include "core/terms/checks/statistics.h"

namespace steelyard {
namespace {

// Enough to show a width that is wrong by a few percent, where only statistics can.
constexpr size_t kRowsDrawnAgain = 8192;
// An rms error e in the log-weights can move a fit of N data by e sqrt(N) of its sd.
constexpr double kHarmlessShift = 0.1;
constexpr double kLargestShift = 0.5;

// How far the scores of weighted rows are from normal ones.
struct Shape {
  double chance = 0;
  // The mean square of the relative errors of their histogram, less what noise gives.
  double misplaced = kInfinity;
  double effective_rows = 0;
};

// Only the shape over the scores' own range counts, since a narrower support changes a density by a
// constant. Without `weights`, all rows weigh the same.
Shape ShapeOf(std::vector<double> scores, std::span<const double> weights = {}) {
  constexpr size_t kBins = 16;
  for (double& z : scores) z = std::erfc(-z / std::numbers::sqrt2) / 2;
  const auto [low, high] = FiniteRange(scores);
  if (!(low < high)) return {};
  std::array<Tally, kBins> bins = {};
  Tally all;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (std::isnan(scores[i])) continue;
    const double weight = weights.empty() ? 1 : weights[i];
    const Tally row{.expected = weight, .variance = weight * weight};
    bins[std::min<size_t>((scores[i] - low) / (high - low) * kBins, kBins - 1)] += row;
    all += row;
  }
  double chi_square = 0;
  for (const Tally& bin : bins) {
    // A bin that lacks its heavy rows would understate its own noise.
    chi_square += std::pow(bin.expected - all.expected / kBins, 2) /
                  std::max(bin.variance, all.variance / kBins);
  }
  const double effective = all.expected * all.expected / all.variance;
  return {ChiSquareTail(chi_square, kBins - 1), (chi_square - (kBins - 1)) / effective, effective};
}

std::vector<uint32_t> OrderOf(std::span<const double> values) {
  std::vector<uint32_t> order = SpreadEvenly(values.size(), values.size());
  std::ranges::sort(order, {},
                    [&](uint32_t i) { return std::isnan(values[i]) ? kInfinity : values[i]; });
  return order;
}

// Spearman's, from the orders of two sets of values.
double RankCorrelation(std::span<const uint32_t> first, std::span<const uint32_t> second) {
  std::vector<double> ranks(first.size());
  for (size_t i = 0; i < first.size(); ++i) ranks[first[i]] = i;
  double squares = 0;
  for (size_t i = 0; i < second.size(); ++i) squares += std::pow(ranks[second[i]] - i, 2);
  const double size = first.size();
  return 1 - 6 * squares / (size * (size * size - 1));
}

class ProposalJudge {
 public:
  ProposalJudge(const SimulationSample& sample, const KeptRows& bank, DensityFactors proposal,
                DensityFactors density, std::string name, std::span<const double> point)
      : sample_(sample),
        bank_(bank),
        proposal_(std::move(proposal)),
        density_(std::move(density)),
        name_(std::move(name)),
        point_(point),
        read_(ColumnsUnder(proposal_.graph, {{proposal_.root}})) {}

  // `weighted` says that the bank has weights of its own, which may stand in for a factor.
  Finding Judge(size_t data, bool weighted) {
    Finding direct = CompareWithDraws(data, weighted);
    if (weighted || direct.Verdict(1) == Finding::Concern::kProblem) return direct;
    std::optional<Finding> reweighted = CompareReweighted();
    const bool graver =
        reweighted && (!direct.checked || reweighted->Verdict(1) > direct.Verdict(1));
    return graver ? *std::move(reweighted) : direct;
  }

 private:
  Finding CompareWithDraws(size_t data, bool weighted) {
    const std::set<size_t> of_density = weighted ? std::set<size_t>() : DescribedByDensity();
    const std::set<size_t> of_proposal = DescribedBy(proposal_);
    std::set<size_t> described = of_density;
    described.insert(of_proposal.begin(), of_proposal.end());
    const double error = MatchDraws(described);
    const double shift = error * std::sqrt(data);
    const bool plain = of_proposal.size() == proposal_.factors.size();
    if (shift < kHarmlessShift && !matched_.empty()) {
      return {.name = kProposal,
              .detail =
                  Cat(name_, " is the density that drew ", NamesOf(matched_), ", up to a constant"),
              .statistic = error,
              .chance = 1};
    }
    const bool decisive = shift >= kHarmlessShift && plain && ReadsOnlyWholeDraws();
    if (!decisive && !proposal_.factors.empty()) return CompareWithRows();
    if (!decisive)
      return Finding::NotChecked(kProposal, Cat(name_, " is not made of known distributions"));
    if (DescribesKeptRows()) {
      return {
          .name = kProposal,
          .detail = Cat(name_, " describes the bank after its `where`, and not as it was drawn"),
          .chance = 0,
          .concern = Finding::Concern::kCaution,
          .advice =
              "That is right only if the cut is a way of drawing the bank, and no selection that "
              "the data went through."};
    }
    // Where neither formula is of known distributions, a factor may have been left out of both.
    const bool certain = std::ranges::includes(described, read_);
    return {.name = kProposal,
            .detail = absl::StrFormat("%s differs by %.2g rms from the density that drew %s", name_,
                                      error, matched_.empty() ? NamesOf(read_) : NamesOf(matched_)),
            .statistic = error,
            .chance = 0,
            .concern = ConcernIf(certain && shift > kLargestShift),
            .advice = Advice()};
  }

  std::string Advice() const {
    return Cat("The weights are wrong, unless log_density is off by the same factor. Make ", name_,
               " agree with the `columns` of table ", Quoted(bank_.name), ".");
  }

  bool IsDrawn(size_t column) const { return !sample_.draws[column].log_density.empty(); }

  template <typename Columns>
  std::string NamesOf(const Columns& columns) const {
    return absl::StrJoin(columns, ", ", [&](std::string* text, size_t column) {
      text->append(Quoted(sample_.table.columns[column].name));
    });
  }

  // The drawn columns that have a factor of their own.
  std::set<size_t> DescribedBy(const DensityFactors& formula) const {
    std::set<size_t> columns;
    for (const DensityFactors::Factor& factor : formula.factors) {
      const Node& x = formula.graph[factor.x];
      if (x.op == Op::kColumn && IsDrawn(x.index)) columns.insert(x.index);
    }
    return columns;
  }

  // The proposal must have these too, unless another summand may be dividing it out already.
  std::set<size_t> DescribedByDensity() const {
    std::set<size_t> columns = DescribedBy(density_);
    for (const size_t column : ColumnsUnder(density_.graph, density_.others)) columns.erase(column);
    return columns;
  }

  // Then the proposal can be no marginal density, and none of other variables.
  bool ReadsOnlyWholeDraws() const {
    return std::ranges::all_of(read_, [&](size_t column) {
      return IsDrawn(column) && std::ranges::includes(read_, sample_.draws[column].reads);
    });
  }

  std::vector<double> ValuesOf(DensityFactors& formula, NodeId node) const {
    const NodeId fixed = FixParameters(formula.graph, node, point_);
    return EvaluateColumn(formula.graph, fixed, {&sample_.table, rows_});
  }

  std::vector<double> AtRows(std::span<const double> of_sample) const {
    std::vector<double> values;
    values.reserve(rows_.size());
    for (const uint32_t row : rows_) values.push_back(of_sample[row]);
    return values;
  }

  // What a proposal may hold beside the draws' densities: the Jacobian of a logarithm, and summands
  // that cancel against log_density.
  std::vector<std::vector<double>> AllowedExtras() {
    std::vector<std::vector<double>> extras;
    for (const NodeId other : density_.others) {
      if (!density_.graph[other].varies_by_point()) extras.push_back(ValuesOf(density_, other));
    }
    for (const size_t column : ColumnsUnder(proposal_.graph, proposal_.others)) {
      std::vector<double>& logs =
          extras.emplace_back(AtRows(sample_.table.columns[column].numbers));
      for (double& value : logs) value = std::log(value);
    }
    return extras;
  }

  // Takes from the proposal the log-densities of the `described` columns, and then of any other
  // that leaves less. Returns the rms of what remains, about its mean.
  double MatchDraws(const std::set<size_t>& described) {
    rows_ = sample_.kept;
    const std::vector<double> all = ValuesOf(proposal_, proposal_.root);
    rows_.clear();
    std::vector<double> rest;
    for (size_t i = 0; i < all.size(); ++i) {
      if (!std::isfinite(all[i])) continue;
      rows_.push_back(sample_.kept[i]);
      rest.push_back(all[i]);
    }
    if (rows_.size() < 2) return kNaN;
    // A part that leaves more of the variance than this matches only by chance.
    constexpr double kMostLeftByAMatch = 0.999;
    const auto take = [&](std::vector<double> part, bool always) {
      for (size_t i = 0; i < part.size(); ++i) part[i] = rest[i] - part[i];
      if (!always && !(VarianceOfValues(part) < kMostLeftByAMatch * VarianceOfValues(rest)))
        return false;
      rest = std::move(part);
      return true;
    };
    for (const size_t column : described) take(AtRows(sample_.draws[column].log_density), true);
    matched_ = described;
    for (size_t column = 0; column < sample_.draws.size(); ++column) {
      if (IsDrawn(column) && !described.contains(column) &&
          take(AtRows(sample_.draws[column].log_density), false))
        matched_.insert(column);
    }
    for (std::vector<double>& extra : AllowedExtras()) take(std::move(extra), false);
    return std::sqrt(VarianceOfValues(rest));
  }

  bool DescribesKeptRows() {
    if (sample_.kept.size() == sample_.table.rows()) return false;
    const bool known = !proposal_.factors.empty();
    const DensityFactors& formula = known ? proposal_ : density_;
    const std::vector<double> weights = known ? std::vector<double>() : WeightsOf(bank_.rows());
    return !formula.factors.empty() &&
           std::ranges::all_of(formula.factors, [&](const auto& factor) {
             return ShapeOf(formula.Scores(factor, bank_.rows(), point_), weights).chance >
                    kChanceOfACaution;
           });
  }

  // Each factor must describe the rows as they were drawn, or else as `where` left them.
  Finding CompareWithRows() const {
    const std::vector<uint32_t> drawn = SpreadEvenly(sample_.table.rows(), kRowsDrawnAgain);
    std::vector<Finding> findings;
    for (const DensityFactors::Factor& factor : proposal_.factors) {
      const double chance =
          std::max(ShapeOf(proposal_.Scores(factor, {&sample_.table, drawn}, point_)).chance,
                   ShapeOf(proposal_.Scores(factor, bank_.rows(), point_)).chance);
      findings.push_back({.name = kProposal,
                          .detail = Cat("in the bank, ", factor.text, " does not follow ", name_),
                          .p_value = chance,
                          .concern = Finding::Concern::kProblem,
                          .advice = Advice()});
    }
    Finding gravest = Gravest(std::move(findings));
    if (gravest.chance >= kChanceOfACaution)
      gravest.detail = Cat("the bank's rows follow the distributions in ", name_);
    return gravest;
  }

  // A draw with a sharp edge may stand for a cut whose place varies from row to row, as a magnitude
  // limit does. Scores that come mostly of such a draw, but not of it alone, need not be normal.
  bool MayBeCut(std::span<const double> scores) const {
    // At the outermost of thousands of normal draws, the log-density is down by twice this.
    constexpr double kFallOfASoftEdge = 3;
    constexpr double kAlone = 0.9999;
    const std::vector<uint32_t> by_score = OrderOf(scores);
    double closest = 0;
    bool sharp = true;
    for (size_t column = 0; column < sample_.draws.size(); ++column) {
      if (!IsDrawn(column)) continue;
      const std::vector<uint32_t> order = OrderOf(sample_.table.columns[column].numbers);
      const double correlation = std::abs(RankCorrelation(by_score, order));
      if (correlation <= closest) continue;
      closest = correlation;
      const std::vector<double>& heights = sample_.draws[column].log_density;
      sharp = std::max(heights[order.front()], heights[order.back()]) >
              heights[order[order.size() / 2]] - kFallOfASoftEdge;
    }
    return sharp && closest < kAlone;
  }

  // Scaled to at most 1. Empty if the proposal vanishes anywhere.
  std::vector<double> WeightsOf(const Rows& rows) {
    const NodeId density = FixParameters(density_.graph, density_.root, point_);
    const NodeId proposal = FixParameters(proposal_.graph, proposal_.root, point_);
    std::vector<double> weights = EvaluateColumn(density_.graph, density, rows);
    const std::vector<double> log_proposals = EvaluateColumn(proposal_.graph, proposal, rows);
    if (!AllFinite(log_proposals)) return {};
    for (size_t i = 0; i < weights.size(); ++i) weights[i] -= log_proposals[i];
    const double largest = FiniteRange(weights).second;
    for (double& weight : weights) weight = std::isfinite(weight) ? std::exp(weight - largest) : 0;
    return weights;
  }

  // The weights must turn the rows into draws of log_density. That shows a factor or a Jacobian
  // which the proposal lacks, for a variable that was not itself drawn.
  std::optional<Finding> CompareReweighted() {
    // With fewer, the histogram's own noise is too poorly known.
    constexpr double kFewestEffectiveRows = 300;
    // A normal of 10% the wrong width has about this.
    constexpr double kMostMisplacedByWeights = 0.015;
    const auto varies = [&](NodeId other) { return density_.graph[other].varies_by_row(); };
    if (std::ranges::any_of(density_.others, varies)) return std::nullopt;
    const std::vector<uint32_t> all = SpreadEvenly(sample_.table.rows(), kRowsDrawnAgain);
    const Rows drawn{&sample_.table, all};
    std::vector<Finding> findings;
    std::optional<std::vector<double>> weights;
    for (const DensityFactors::Factor& factor : density_.factors) {
      const Node& x = density_.graph[factor.x];
      if ((x.op == Op::kColumn && matched_.contains(x.index)) ||
          !density_.graph[factor.log_density].varies_by_point())
        continue;
      if (!weights) weights = WeightsOf(drawn);
      if (weights->empty()) return std::nullopt;
      const std::vector<double> scores = density_.Scores(factor, drawn, point_);
      const Shape shape = ShapeOf(scores, *weights);
      if (!(shape.effective_rows >= kFewestEffectiveRows)) continue;
      double chance = shape.chance;
      if (chance < kChanceOfACaution) {
        if (MayBeCut(scores)) continue;
        // A `where` may be how the proposal was drawn from, by rejection.
        chance = std::max(
            chance,
            ShapeOf(density_.Scores(factor, bank_.rows(), point_), WeightsOf(bank_.rows())).chance);
      }
      findings.push_back(
          {.name = kProposal,
           .detail = Cat("in the reweighted bank, ", factor.text, " does not follow log_density"),
           .p_value = chance,
           .concern = ConcernIf(shape.misplaced > kMostMisplacedByWeights),
           .advice = Advice()});
    }
    if (findings.empty()) return std::nullopt;
    Finding gravest = Gravest(std::move(findings));
    if (gravest.chance >= kChanceOfACaution)
      gravest.detail = "the reweighted bank follows the distributions in log_density";
    return gravest;
  }

  const SimulationSample& sample_;
  // Some of the bank's own rows.
  const KeptRows& bank_;
  DensityFactors proposal_;
  DensityFactors density_;
  std::string name_;
  std::span<const double> point_;
  // The columns that the proposal reads, and those whose densities it was found to hold.
  std::vector<size_t> read_;
  std::set<size_t> matched_;
  // Of the sample: the kept rows at which the proposal is finite.
  std::vector<uint32_t> rows_;
};

}  // namespace

absl::StatusOr<Finding> CheckProposal(const TermScope& scope, const v1::Reweighting& spec,
                                      const KeptRows& bank, size_t data,
                                      const CheckContext& context) {
  const v1::TableSpec& table =
      *std::ranges::find(context.spec.tables(), bank.name, &v1::TableSpec::name);
  if (!table.has_simulation()) return Finding::NotChecked(kProposal, "the bank is not simulated");
  // A bank keeps to the truths that the file states.
  v1::ModelSpec stated = context.spec;
  stated.clear_truth();
  ASSIGN_OR_RETURN(Scope definitions, ScopeOfDefinitions(stated));
  ASSIGN_OR_RETURN(
      const SimulationSample sample,
      SampleSimulation(table, Key(stated.source()) / "tables" / bank.name,
                       ScopeOfTruths(stated, std::move(definitions)), kRowsDrawnAgain));

  const KeptRows rows{bank.name, bank.table, SpreadEvenly(bank.table->rows(), kRowsDrawnAgain)};
  ASSIGN_OR_RETURN(
      DensityFactors density,
      DensityFactors::Read(scope, "log_density", spec.log_density(), rows, context.best));
  const bool given = spec.drawn_at().empty();
  ASSIGN_OR_RETURN(const Scope names,
                   given ? absl::StatusOr<Scope>(scope.scope)
                         : ScopeAt(context.spec, scope.scope, spec.drawn_at(), scope.key));
  ASSIGN_OR_RETURN(
      DensityFactors proposal,
      DensityFactors::Read({scope.key, names}, "log_proposal",
                           given ? spec.log_proposal() : spec.log_density(), rows, context.best));
  return ProposalJudge(sample, rows, std::move(proposal), std::move(density),
                       given ? "log_proposal" : "log_density at drawn_at", context.best)
      .Judge(data, !spec.bank_weight().empty());
}

}  // namespace steelyard
