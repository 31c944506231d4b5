#include "core/terms/bank/unbinned_term.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "core/terms/bank/bank_term.h"
#include "core/terms/bank/events.h"
#include "core/terms/bank/reweighting.h"
#include "core/terms/rows/rows_term.h"

namespace steelyard {
namespace {

// What a page of small histograms can show.
constexpr size_t kBinsOfAColumn = 30;
constexpr size_t kMostShownColumns = 12;

// The bank's groups are the strata, and the data add a term of their own.
class UnbinnedTerm final : public BankTerm {
 public:
  // `samples` is null, or is `events`.
  UnbinnedTerm(BankTerm bank, bool absolute, std::unique_ptr<Term> events,
               const EventSamples* samples, std::vector<uint32_t> strata)
      : BankTerm(std::move(bank)),
        absolute_(absolute),
        events_(std::move(events)),
        samples_(samples),
        strata_(std::move(strata)) {}

  void AddTo(std::span<Evaluation> evaluations, double weight,
             const Execution& execution) const override {
    events_->AddTo(evaluations, weight, execution);
    BankTerm::AddTo(evaluations, weight, execution);
  }

  // Each event takes an even part of its stratum's normalisation, and of the strata without data.
  std::vector<double> Pointwise(std::span<const double> point,
                                const Execution& execution) const override {
    const std::vector<double> of_strata = BankTerm::Pointwise(point, execution);
    std::vector<double> values = events_->Pointwise(point, execution);
    double of_empty = 0;
    for (size_t i = 0; i < of_strata.size(); ++i)
      of_empty += groups()[i].data == 0 ? of_strata[i] : 0;
    for (size_t i = 0; i < values.size(); ++i)
      values[i] += of_strata[strata_[i]] / groups()[strata_[i]].data + of_empty / values.size();
    return values;
  }

  std::string Explain(std::span<const double> point) const override {
    return std::isfinite(events_->LogLikelihood(point)) ? BankTerm::Explain(point)
                                                        : events_->Explain(point);
  }

  std::vector<const RowFunction*> row_functions() const override {
    std::vector<const RowFunction*> functions = events_->row_functions();
    for (const RowFunction* of_bank : BankTerm::row_functions()) functions.push_back(of_bank);
    return functions;
  }
  size_t cost() const override { return BankTerm::cost() + events_->cost(); }
  size_t points_together() const override {
    return std::max(BankTerm::points_together(), events_->points_together());
  }
  size_t evaluation_bytes() const override {
    return std::max(BankTerm::evaluation_bytes(), events_->evaluation_bytes());
  }
  size_t bytes() const override {
    return BankTerm::bytes() + events_->bytes() + strata_.size() * sizeof(uint32_t);
  }

  std::vector<double> ExpectedCounts(const GroupWeights& weights) const override {
    if (absolute_) return BankTerm::ExpectedCounts(weights);
    std::vector<double> counts(groups().size());
    std::ranges::transform(groups(), counts.begin(), &Group::data);
    return counts;
  }

  std::vector<v1::BankHealth> Health(std::span<const double> point,
                                     const Execution& execution) const override {
    return Joined(BankTerm::Health(point, execution), events_->Health(point, execution));
  }

  std::vector<Subsampler> Subsample(std::span<const FoldSet> unions, uint64_t seed) const override {
    std::vector<Subsampler> of_bank = BankTerm::Subsample(unions, seed);
    if (samples_ == nullptr) return of_bank;
    return {[bank = of_bank[0], samples = samples_->Subsample(unions, seed)[0]](auto point) {
      Subsampled both = bank(point);
      const Subsampled more = samples(point);
      for (size_t i = 0; i < both.differences.size(); ++i)
        both.differences[i] += more.differences[i];
      both.health = Joined(std::move(both.health), more.health);
      return both;
    }};
  }

  absl::StatusOr<std::vector<Finding>> Check(const CheckContext& context) const override {
    if (samples_ == nullptr) return CheckUnbinned(ToCheck(data()), columns(), strata_, context);
    const KeptRows drawn{data().name, data().table, DrawSamples(*samples_, context)};
    return CheckUnbinned(ToCheck(drawn), columns(), strata_, context);
  }

 private:
  static std::vector<v1::BankHealth> Joined(std::vector<v1::BankHealth> bank,
                                            std::span<const v1::BankHealth> samples) {
    if (samples.empty()) return bank;
    const double of_bank = bank[0].samples().log_likelihood_variance();
    v1::SampleHealth& joined = *bank[0].mutable_samples() = samples[0].samples();
    joined.set_log_likelihood_variance(joined.variance_of_samples() + of_bank);
    return bank;
  }

  // A stratum's log-likelihood has the slope -mu by log(sum of w).
  void AmendHealth(const GroupWeights& weights, v1::BankHealth& health) const override {
    if (samples_ == nullptr) return;
    const std::vector<double> expected = ExpectedCounts(weights);
    double variance = 0;
    for (size_t i = 0; i < expected.size(); ++i)
      variance += expected[i] * expected[i] * weights.spread[i];
    health.mutable_samples()->set_log_likelihood_variance(variance);
  }

  // Samples stand for their event in proportion to their weights, so they need a point.
  void VisitData(std::optional<std::span<const double>> point,
                 absl::FunctionRef<void(uint32_t, double)> visit) const override {
    if (samples_ == nullptr) return BankTerm::VisitData(point, visit);
    if (!point) return BankTerm::VisitData(point, [&](uint32_t row, double) { visit(row, kNaN); });
    samples_->VisitShares(*point, samples_->Weigh(*point, {}), [&](const Shares& tile) {
      for (size_t i = 0; i < tile.rows.size(); ++i) {
        if (tile.rows[i] != kPadding) visit(tile.rows[i], tile.shares[i]);
      }
    });
  }

  Predictor HistogramPredictor() const override { return ProjectionsPredictor(); }

  // The weights are expected counts.
  bool absolute_;
  std::unique_ptr<Term> events_;
  const EventSamples* samples_;
  // Of each event.
  std::vector<uint32_t> strata_;
};

// The numeric columns that the density reads, in even bins over the data's range.
absl::StatusOr<std::vector<ShownColumn>> ShownColumns(const std::string& log_density,
                                                      const KeptRows& data, const Table& bank,
                                                      const Grid& grid, const TermScope& scope) {
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId root, scope.Bind(graph, "log_density", log_density, &data));
  std::vector<ShownColumn> columns;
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

// Makes the strata count events in place of samples, and `of_data` run over the events.
absl::Status CountEvents(const v1::UnbinnedTerm& spec, const KeptRows& samples, Binning& binning,
                         const TermContext& context) {
  ASSIGN_OR_RETURN(const Levels events, FindEvents(spec, samples, context));
  std::vector<std::optional<uint32_t>> strata(events.names.size());
  for (size_t i = 0; i < binning.of_data.size(); ++i) {
    std::optional<uint32_t>& stratum = strata[events.of_rows[0][i]];
    if (std::exchange(stratum, binning.of_data[i]).value_or(binning.of_data[i]) ==
        binning.of_data[i])
      continue;
    return (context.key / "strata")
        .Error("the samples of the event ", Quoted(events.names[events.of_rows[0][i]]),
               " do not all lie in one stratum: see ", samples.Name(samples.indices[i]));
  }
  binning.of_data.clear();
  for (Group& bin : binning.bins) bin.data = 0;
  for (const std::optional<uint32_t>& stratum : strata) {
    if (binning.of_data.emplace_back(stratum.value_or(kNoGroup)) != kNoGroup)
      ++binning.bins[binning.of_data.back()].data;
  }
  return absl::OkStatus();
}

absl::Status CheckKeys(const v1::UnbinnedTerm& spec, const Key& key) {
  if (!v1::BinnedTerm::Normalization_IsValid(spec.normalize()))
    return key.Error("this server does not know its normalisation");
  if (spec.event().empty() && !spec.log_sample_prior().empty())
    return (key / "log_sample_prior")
        .Error("needs `event`, the column that names each sample's event");
  if (!spec.reweighting().bank().empty() || spec.event().empty()) return absl::OkStatus();
  v1::Reweighting of_a_bank = spec.reweighting();
  of_a_bank.clear_data();
  of_a_bank.clear_log_density();
  if (of_a_bank.ByteSizeLong() == 0 && spec.normalize() == v1::BinnedTerm::DATA)
    return absl::OkStatus();
  return key.Error(
      "`log_proposal`, `drawn_at`, `bank_weight`, `strata` and `normalize` need a `bank`");
}

}  // namespace

TermTables TablesOfUnbinnedTerm(const v1::TermSpec& term) {
  const v1::Reweighting& spec = term.unbinned().reweighting();
  TermTables tables{.data = spec.data(), .data_are_samples = !term.unbinned().event().empty()};
  if (!spec.bank().empty()) tables.banks = {spec.bank()};
  return tables;
}

absl::StatusOr<std::unique_ptr<Term>> MakeUnbinnedTerm(const v1::TermSpec& term,
                                                       const TermContext& context) {
  const v1::UnbinnedTerm& unbinned = term.unbinned();
  const v1::Reweighting& spec = unbinned.reweighting();
  const bool sampled = !unbinned.event().empty();
  const bool absolute = unbinned.normalize() == v1::BinnedTerm::NONE;
  RETURN_IF_ERROR(CheckKeys(unbinned, context.key));
  ASSIGN_OR_RETURN(const KeptRows* all_data, context.Load("data", spec.data()));
  if (sampled && spec.bank().empty()) return EventSamples::Make(unbinned, *all_data, context);

  ASSIGN_OR_RETURN(const KeptRows* table, context.Load("bank", spec.bank()));
  ASSIGN_OR_RETURN(Binning binning, BinRows(spec.strata(), {}, *all_data, {{table}},
                                            /*keep_empty_strata=*/absolute, context));
  KeptRows data = RowsInBins(*all_data, binning.of_data);
  std::unique_ptr<Term> events;
  const EventSamples* samples = nullptr;
  if (sampled) {
    RETURN_IF_ERROR(CountEvents(unbinned, *all_data, binning, context));
    ASSIGN_OR_RETURN(std::unique_ptr<EventSamples> made,
                     EventSamples::Make(unbinned, data, context));
    samples = made.get();
    events = std::move(made);
  } else {
    ASSIGN_OR_RETURN(events, MakeSumOfRows(spec.log_density(), data, context));
  }
  std::erase(binning.of_data, kNoGroup);
  ASSIGN_OR_RETURN(auto columns,
                   ShownColumns(spec.log_density(), data, *table->table, binning.grid, context));

  std::vector<GroupedSum::Source> banks(1);
  ASSIGN_OR_RETURN(banks[0], ReadBank(spec, *table, std::move(binning.of_banks[0]), context));
  if (!banks[0].negative.empty()) {
    return (context.key / "bank_weight")
        .Error("is negative for ", table->Name(table->indices[banks[0].negative[0]]),
               ", which only a `binned` term allows");
  }
  ASSIGN_OR_RETURN(
      GroupedSum sum,
      GroupedSum::Make(std::move(banks), std::move(binning.grid), std::move(binning.bins),
                       {absolute ? "-mu" : "-k * (log_mu - log(n))"}, context));
  BankTerm bank(std::move(sum), context, std::move(data), std::move(binning.uncovered),
                absolute ? 0 : spec.strata_size(), std::move(columns));
  return std::make_unique<UnbinnedTerm>(std::move(bank), absolute, std::move(events), samples,
                                        std::move(binning.of_data));
}

}  // namespace steelyard
