#include "core/analysis/predict/bank_view.h"

#include <algorithm>

#include "core/model/levels.h"
#include "core/model/scopes.h"

namespace steelyard {
namespace {

constexpr size_t kBinsOfAColumn = 30;
constexpr size_t kMostColumns = 12;

// Each row's place on the grid's axis number `index`, from its bin.
std::vector<double> LevelsOfRows(const Binning& binning, size_t index,
                                 std::span<const uint32_t> bin_of_row) {
  std::vector<double> of_bins;
  of_bins.reserve(binning.bins.size());
  for (const Bin& bin : binning.bins) of_bins.push_back(binning.grid.Locate(bin.cell)[index]);
  std::vector<double> of_rows;
  for (const uint32_t bin : bin_of_row) {
    if (bin != kNoBin) of_rows.push_back(of_bins[bin]);
  }
  return of_rows;
}

// The numeric columns that a density reads, as formulas.
absl::StatusOr<std::vector<std::string>> ColumnsRead(const std::string& density,
                                                     const KeptRows& data,
                                                     const TermContext& context) {
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId root, context.Bind(graph, "log_density", density, &data));
  std::vector<std::string> names;
  for (const NodeId leaf : ColumnsOf(graph, {{root}})) {
    if (graph[leaf].op == Op::kColumn && names.size() < kMostColumns)
      names.push_back(data.table->columns[graph[leaf].index].name);
  }
  return names;
}

}  // namespace

absl::StatusOr<BankView> BankView::Make(const Model& model, size_t term,
                                        const Execution& execution) {
  const v1::ModelSpec& spec = model.spec();
  const v1::TermSpec& term_spec = spec.terms(term);
  const v1::Reweighting& reweighting = ReweightingOf(term_spec);
  ASSIGN_OR_RETURN(const Scope definitions, ScopeOfDefinitions(spec));
  // The model has already been built within whatever limits there are.
  const ModelLimits limits{.bytes = std::numeric_limits<size_t>::max()};
  TableLoader loader(spec, definitions, model.tables(), execution, limits);
  v1::TermInfo info;
  const TermContext context{Key(spec.source()) / "terms" / term_spec.name(),
                            model.scope(),
                            loader,
                            execution,
                            limits,
                            info};
  ASSIGN_OR_RETURN(const KeptRows* all_data, context.Load("data", reweighting.data()));
  ASSIGN_OR_RETURN(const KeptRows* all_bank, context.Load("bank", reweighting.bank()));
  ASSIGN_OR_RETURN(const Binning binning,
                   BinRows(reweighting.strata(), term_spec.binned().axes(), *all_data, *all_bank,
                           term_spec.binned().normalize() == v1::BinnedTerm::NONE, context));
  const KeptRows data = RowsInBins(*all_data, binning.of_data);
  const KeptRows bank = RowsInBins(*all_bank, binning.of_bank);

  BankView view;
  view.term_ = &dynamic_cast<const BankTerm&>(model.term(term));
  view.bank_rows_ = bank.indices;
  const auto add = [&](Axis axis, const std::string& formula) -> absl::Status {
    Coordinate& added = view.coordinates_.emplace_back(Coordinate{std::move(axis)});
    ASSIGN_OR_RETURN(added.data,
                     data.Evaluate(context.key, formula, model.scope(), "an axis", execution));
    ASSIGN_OR_RETURN(added.bank,
                     bank.Evaluate(context.key, formula, model.scope(), "an axis", execution));
    return absl::OkStatus();
  };
  for (size_t i = 0; i < binning.grid.axes.size(); ++i) {
    const Axis& axis = binning.grid.axes[i];
    if (axis.edges.empty()) {
      view.coordinates_.push_back({axis, LevelsOfRows(binning, i, binning.of_data),
                                   LevelsOfRows(binning, i, binning.of_bank)});
    } else {
      RETURN_IF_ERROR(add(axis, axis.on));
    }
  }
  if (term_spec.has_binned()) return view;

  ASSIGN_OR_RETURN(const std::vector<std::string> columns,
                   ColumnsRead(reweighting.log_density(), data, context));
  for (const std::string& column : columns) {
    if (std::ranges::count(binning.grid.axes, column, &Axis::on) > 0) continue;
    RETURN_IF_ERROR(add({.on = column}, Cat("`", column, "`")));
    Coordinate& added = view.coordinates_.back();
    const auto [low, high] = FiniteRange(added.data);
    added.axis.edges =
        low < high ? EvenEdges(low, high, kBinsOfAColumn) : std::vector{low - 0.5, high + 0.5};
  }
  return view;
}

std::vector<double> BankView::Weights(std::span<const double> point,
                                      const Execution& execution) const {
  const BinWeights of_bins = term_->Weigh(point, execution);
  const std::vector<double> expected = term_->ExpectedCounts(of_bins);
  std::vector<double> weights(bank_rows_.back() + 1);
  term_->VisitShares(point, of_bins, [&](const BankTerm::Shares& tile) {
    for (size_t i = 0; i < tile.rows.size(); ++i) {
      if (tile.rows[i] != kPadding) weights[tile.rows[i]] = tile.shares[i] * expected[tile.bins[i]];
    }
  });
  for (size_t i = 0; i < bank_rows_.size(); ++i) weights[i] = weights[bank_rows_[i]];
  weights.resize(bank_rows_.size());
  return weights;
}

Projection BankView::Project(const Coordinate& coordinate, std::span<const double> weights) {
  const std::vector<double> zeros(coordinate.axis.size());
  Projection projection{zeros, zeros, zeros, zeros};
  const auto bin_of = [&](double value) {
    return coordinate.axis.edges.empty() ? static_cast<uint32_t>(value)
                                         : FindBin(coordinate.axis.edges, value);
  };
  for (const double value : coordinate.data) {
    if (const uint32_t bin = bin_of(value); bin != kNoBin) ++projection.observed[bin];
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    const uint32_t bin = bin_of(coordinate.bank[i]);
    if (bin == kNoBin) continue;
    projection.expected[bin] += weights[i];
    projection.variance[bin] += weights[i] * weights[i];
    ++projection.bank_rows[bin];
  }
  return projection;
}

}  // namespace steelyard
