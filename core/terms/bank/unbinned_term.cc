#include "core/terms/bank/unbinned_term.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "core/terms/bank/bank_term.h"
#include "core/terms/rows/rows_term.h"

namespace steelyard {
namespace {

// What a page of small histograms can show.
constexpr size_t kBinsOfAColumn = 30;
constexpr size_t kMostShownColumns = 12;

// The bank's groups are the strata, and the data add a term of their own.
class UnbinnedTerm final : public BankTerm {
 public:
  UnbinnedTerm(BankTerm bank, std::unique_ptr<Term> events, std::vector<uint32_t> strata)
      : BankTerm(std::move(bank)), events_(std::move(events)), strata_(std::move(strata)) {}

  void AddTo(std::span<Evaluation> evaluations, double weight,
             const Execution& execution) const override {
    events_->AddTo(evaluations, weight, execution);
    BankTerm::AddTo(evaluations, weight, execution);
  }

  // Each event takes an even part of its stratum's normalisation.
  std::vector<double> Pointwise(std::span<const double> point,
                                const Execution& execution) const override {
    const std::vector<double> of_strata = BankTerm::Pointwise(point, execution);
    std::vector<double> values = events_->Pointwise(point, execution);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] += of_strata[strata_[i]] / groups()[strata_[i]].data;
    return values;
  }

  std::string Explain(std::span<const double> point) const override {
    return std::isfinite(events_->LogLikelihood(point)) ? BankTerm::Explain(point)
                                                        : events_->Explain(point);
  }

  size_t cost() const override { return BankTerm::cost() + events_->cost(); }
  size_t bytes() const override {
    return BankTerm::bytes() + events_->bytes() + strata_.size() * sizeof(uint32_t);
  }

  std::vector<double> ExpectedCounts(const GroupWeights&) const override {
    std::vector<double> counts(groups().size());
    std::ranges::transform(groups(), counts.begin(), &Group::data);
    return counts;
  }

 private:
  Predictor HistogramPredictor() const override { return ProjectionsPredictor(); }

  std::unique_ptr<Term> events_;
  // Of each event.
  std::vector<uint32_t> strata_;
};

// The numeric columns that the density reads, in even bins over the data's range.
absl::StatusOr<std::vector<BankTerm::ShownColumn>> ShownColumns(const std::string& log_density,
                                                                const KeptRows& data,
                                                                const Table& bank, const Grid& grid,
                                                                const TermScope& scope) {
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId root, scope.Bind(graph, "log_density", log_density, &data));
  std::vector<BankTerm::ShownColumn> columns;
  for (const NodeId leaf : ColumnsOf(graph, {{root}})) {
    const Column& column = data.table->columns[graph[leaf].index];
    const Column* of_bank = bank.Find(column.name);
    for (const Column& other : bank.columns) {
      if (of_bank == nullptr && absl::EqualsIgnoreCase(other.name, column.name)) of_bank = &other;
    }
    if (graph[leaf].op != Op::kColumn || of_bank == nullptr ||
        columns.size() == kMostShownColumns ||
        std::ranges::count(grid.axes, column.name, &Axis::on) > 0) {
      continue;
    }
    const auto [low, high] = FiniteRange(EvaluateColumn(graph, leaf, data.rows()));
    columns.push_back({{column.name, low < high ? EvenEdges(low, high, kBinsOfAColumn)
                                                : std::vector{low - 0.5, high + 0.5}},
                       &column,
                       of_bank});
  }
  return columns;
}

}  // namespace

TermTables TablesOfUnbinnedTerm(const v1::TermSpec& term) {
  return {term.unbinned().reweighting().data(), {term.unbinned().reweighting().bank()}};
}

absl::StatusOr<std::unique_ptr<Term>> MakeUnbinnedTerm(const v1::TermSpec& term,
                                                       const TermContext& context) {
  const v1::Reweighting& spec = term.unbinned().reweighting();
  ASSIGN_OR_RETURN(const KeptRows* all_data, context.Load("data", spec.data()));
  ASSIGN_OR_RETURN(const KeptRows* table, context.Load("bank", spec.bank()));
  ASSIGN_OR_RETURN(Binning binning, BinRows(spec.strata(), {}, *all_data, *table,
                                            /*keep_empty_strata=*/false, context));
  KeptRows data = RowsInBins(*all_data, binning.of_data);
  std::erase(binning.of_data, kNoGroup);
  ASSIGN_OR_RETURN(auto events, MakeSumOfRows(spec.log_density(), data, context));
  ASSIGN_OR_RETURN(auto columns,
                   ShownColumns(spec.log_density(), data, *table->table, binning.grid, context));

  std::vector<GroupedSum::Source> banks(1);
  ASSIGN_OR_RETURN(banks[0], ReadBank(spec, *table, std::move(binning.of_bank), context));
  ASSIGN_OR_RETURN(GroupedSum sum,
                   GroupedSum::Make(std::move(banks), std::move(binning.grid),
                                    std::move(binning.bins), {"-k * (log_mu - log(n))"}, context));
  return std::make_unique<UnbinnedTerm>(
      BankTerm(std::move(sum), context, std::move(data), spec.strata_size(), std::move(columns)),
      std::move(events), std::move(binning.of_data));
}

}  // namespace steelyard
