#include "core/terms/bank/binned_term.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/model/blocks.h"
#include "core/terms/bank/bank_term.h"
#include "core/terms/bank/bin_sums.h"

namespace steelyard {
namespace {

// The values of the chosen bins, with room to spare.
std::vector<double> Pick(std::span<const double> values, std::span<const uint32_t> chosen) {
  std::vector<double> picked(chosen.size() + kLanes, 1);
  for (size_t i = 0; i < chosen.size(); ++i) picked[i] = values[chosen[i]];
  return picked;
}

class BinnedTerm final : public BankTerm {
 public:
  BinnedTerm(const v1::BinnedTerm& spec, Bank bank, Binning binning, Strands strands)
      : BankTerm(std::move(bank), std::move(binning.grid), std::move(binning.bins)),
        kind_(spec.statistic()),
        normalization_(spec.normalize()),
        stratum_data_(std::move(binning.stratum_data)),
        strands_(std::move(strands)),
        statistic_(kind_, normalization_, bins(), stratum_data_) {
    for (const uint32_t bin : statistic_.order()) leaders_.push_back(strands_.leaders[bin]);
  }

  const BinStatistic& statistic() const { return statistic_; }

  std::string Explain(std::span<const double> point) const override {
    const std::string cause = ExplainWeights(point);
    return cause.empty() ? "the expected counts overflow" : cause;
  }

  size_t bytes() const override {
    return BankTerm::bytes() + strands_.bytes() + statistic_.bytes() +
           leaders_.size() * sizeof(uint32_t);
  }
  size_t evaluation_bytes() const override {
    return (3 * strands_.size() + 8 * bins().size()) * sizeof(double);
  }

  void VisitRows(absl::FunctionRef<void(uint32_t, uint32_t)> visit) const override {
    for (size_t i = 0, bundle = 0; i < bank().order.size(); ++i) {
      if (i == strands_.starts[bundle + 1]) ++bundle;
      if (bank().order[i] != kPadding)
        visit(bank().order[i], strands_.bins[bundle * kLanes + i % kLanes]);
    }
  }

  BinWeights Weigh(std::span<const double> point, const Execution& execution) const override {
    const RowFunction::Point at(bank().log_weight, point, false);
    const BinSums sums(strands_, leaders_, Weights::kLog);
    BinWeights weights{std::vector(bins().size(), kNaN), std::vector(bins().size(), kNaN)};
    const auto add = [&](size_t block) { return sums.Add(at, block); };
    if (!ForEachBlock(blocks(), execution, add) || !sums.Finish(0)) return weights;
    for (size_t i = 0; i < leaders_.size(); ++i) {
      weights.log_total[statistic_.order()[i]] = sums.arrays().log_total[i];
      weights.spread[statistic_.order()[i]] = sums.arrays().spread[i];
    }
    return weights;
  }

  void VisitShares(std::span<const double> point, const BinWeights& weights,
                   absl::FunctionRef<void(const Shares&)> visit) const override {
    const Triple of_strands(strands_.size());
    const auto factors = of_strands.As<ShareFactors>();
    for (size_t i = 0; i < strands_.size(); ++i) {
      factors.log_total[i] = weights.log_total[strands_.bins[i]];
      factors.linear[i] = 1;
      factors.square[i] = 0;
    }
    const RowFunction::Point at(bank().log_weight, point, false);
    RowFunction::Tiles tiles(at);
    std::array<uint32_t, kTileRows> bin_of_row{};
    for (size_t block = 0; block < blocks(); ++block) {
      ForEachStrandTile(strands_, block, Weights::kLog, tiles, [&](const StrandTile& tile) {
        for (size_t i = 0, bundle = tile.bundle; i < tile.values.size(); i += kLanes) {
          if (tile.first + i == strands_.starts[bundle + 1]) ++bundle;
          std::copy_n(&strands_.bins[bundle * kLanes], kLanes, &bin_of_row[i]);
        }
        ScaleShares(tile, factors, tiles.seed(0));
        visit({std::span(bank().order).subspan(tile.first, tile.values.size()), bin_of_row.data(),
               tiles.seed(0)});
        return true;
      });
    }
  }

  std::vector<double> ExpectedCounts(const BinWeights& weights) const override {
    const std::vector<uint32_t>& order = statistic_.order();
    const Triple work(order.size());
    statistic_.Expect({Pick(weights.log_total, order).data(), nullptr}, work[0], work[1]);
    std::vector<double> counts(bins().size());
    for (size_t i = 0; i < order.size(); ++i) counts[order[i]] = work[0][i];
    return counts;
  }

  Score ScoreWith(std::span<const size_t> bank_rows) const override {
    std::vector<Bin> fewer = bins();
    for (size_t i = 0; i < fewer.size(); ++i) fewer[i].bank = bank_rows[i];
    return [statistic = std::make_shared<BinStatistic>(kind_, normalization_, fewer,
                                                       stratum_data_)](const BinWeights& weights) {
      return statistic->Evaluate({Pick(weights.log_total, statistic->order()).data(),
                                  Pick(weights.spread, statistic->order()).data()});
    };
  }

 private:
  class Sweep;

  double EvaluateData(const Evaluation&, double, const Execution&) const override { return 0; }
  std::unique_ptr<BankSweep> NewSweep(Weights kind, const Evaluation& at,
                                      double weight) const override;
  size_t blocks() const override { return strands_.blocks.size() - 1; }

  v1::BinnedTerm::Statistic kind_;
  v1::BinnedTerm::Normalization normalization_;
  std::vector<size_t> stratum_data_;
  Strands strands_;
  BinStatistic statistic_;
  // Each bin's first strand, in the statistic's order.
  std::vector<uint32_t> leaders_;
};

// The gradient takes a second pass over the bank, rather than memory for each row.
class BinnedTerm::Sweep final : public BankSweep {
 public:
  Sweep(const BinnedTerm& term, Weights kind, const Evaluation& at, double weight)
      : BankSweep(term.bank().function(kind), kind, at, weight),
        term_(term),
        sums_(term.strands_, term.leaders_, kind) {}

 private:
  bool Visit(size_t block) override {
    if (!totals_) return sums_.Add(at(), block);
    RowFunction::Tiles tiles(at());
    return ForEachStrandTile(term_.strands_, block, kind(), tiles, [&](const StrandTile& tile) {
      ScaleShares(tile, factors_, tiles.seed(0));
      tiles.Backward((*totals_)[block].data());
      return true;
    });
  }

  void EndPass() override {
    if (totals_) return FinishWithGradient(log_likelihood_, totals_->Fold());
    const BinStatistic& statistic = term_.statistic_;
    if (!sums_.Finish(statistic.bins_with_data())) return Finish(kNaN);
    BinStatistic::Arrays arrays = sums_.arrays();
    if (!with_gradient()) return Finish(statistic.Evaluate(arrays));

    const Triple slopes(term_.bins().size());
    arrays.by_log_total = slopes[0];
    arrays.by_spread = slopes[1];
    log_likelihood_ = statistic.Evaluate(arrays);
    if (!std::isfinite(log_likelihood_)) return Finish(log_likelihood_);
    factors_ = sums_.Factors(slopes[0], slopes[1]);
    totals_.emplace(term_.blocks(), totals_wanted());
  }

  const BinnedTerm& term_;
  const BinSums sums_;
  // Set by the first pass, for the second.
  double log_likelihood_ = 0;
  ShareFactors factors_ = {};
  std::optional<BlockSums> totals_;
};

std::unique_ptr<BankSweep> BinnedTerm::NewSweep(Weights kind, const Evaluation& at,
                                                double weight) const {
  return std::make_unique<Sweep>(*this, kind, at, weight);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Term>> MakeBinnedTerm(const v1::BinnedTerm& spec,
                                                     const TermContext& context) {
  context.info.set_kind("binned");
  if (!v1::BinnedTerm::Statistic_IsValid(spec.statistic()) ||
      !v1::BinnedTerm::Normalization_IsValid(spec.normalize())) {
    return context.key.Error("this server does not know its statistic or normalisation");
  }
  const bool absolute = spec.normalize() == v1::BinnedTerm::NONE;
  if (spec.axes().empty() && !absolute)
    return (context.key / "axes").Error("needs at least one axis");
  const v1::Reweighting& reweighting = spec.reweighting();
  ASSIGN_OR_RETURN(const KeptRows* data, context.Load("data", reweighting.data()));
  ASSIGN_OR_RETURN(const KeptRows* table, context.Load("bank", reweighting.bank()));
  // With absolute rates, seeing nothing in a stratum says something.
  ASSIGN_OR_RETURN(Binning binning,
                   BinRows(reweighting.strata(), spec.axes(), *data, *table, absolute, context));

  std::vector<uint32_t> order;
  Strands strands = MakeStrands(binning.bins, binning.of_bank, table->indices, order);
  binning.of_bank = {};
  ASSIGN_OR_RETURN(Bank bank, Bank::Build(reweighting, *table, std::move(order), context));
  auto term =
      std::make_unique<BinnedTerm>(spec, std::move(bank), std::move(binning), std::move(strands));
  if (term->statistic().bins_with_data() == 0) {
    return (context.key / "statistic")
        .Error("chi2 needs bins with at least 4 data and 4 bank rows, and there is none");
  }
  return term;
}

}  // namespace steelyard
