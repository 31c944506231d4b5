#include "core/model/binned_term.h"

#include <algorithm>
#include <cmath>

#include "core/formula/exponential.h"
#include "core/model/bank_term.h"
#include "core/model/bin_statistic.h"
#include "core/model/blocks.h"
#include "core/model/strands.h"
#include "core/model/weights.h"

namespace steelyard {
namespace {

// Three arrays of working memory, with the room that vector loops need.
class Triple {
 public:
  explicit Triple(size_t size)
      : size_(size), stride_(RoundUp(size, kLanes) + kLanes), scratch_(3 * stride_) {
    for (size_t i = 0; i < 3; ++i) std::fill((*this)[i] + size_, (*this)[i] + stride_, 1);
  }

  double* operator[](size_t index) const { return scratch_.data() + index * stride_; }
  template <typename View>
  View As() const {
    return {(*this)[0], (*this)[1], (*this)[2]};
  }

 private:
  size_t size_;
  size_t stride_;
  Scratch scratch_;
};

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

  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                  const Execution& execution) const override {
    const double value = EvaluateWith(Weights::kPlain, point, weight, gradient, execution);
    return std::isfinite(value) ? value
                                : EvaluateWith(Weights::kLog, point, weight, gradient, execution);
  }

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
    const Triple of_strands(strands_.size());
    const Triple of_bins(bins().size());
    BinWeights weights{std::vector(bins().size(), kNaN), std::vector(bins().size(), kNaN)};
    if (!SumBins(Weights::kLog, point, of_strands.As<WeightSums>(), of_bins.As<WeightSums>(),
                 execution))
      return weights;
    for (size_t i = 0; i < bins().size(); ++i) {
      weights.log_total[statistic_.order()[i]] = of_bins[0][i];
      weights.spread[statistic_.order()[i]] = of_bins[2][i];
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
    for (size_t block = 0; block + 1 < strands_.blocks.size(); ++block) {
      Sweep(Weights::kLog, block, tiles, [&](const StrandTile& tile) {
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
  // Leaves `gradient` alone unless the value is finite. The gradient takes a second pass over the
  // bank, rather than memory for each row.
  double EvaluateWith(Weights kind, std::span<const double> point, double weight,
                      std::span<double> gradient, const Execution& execution) const {
    const Triple of_strands(strands_.size());
    const Triple of_bins(bins().size());
    if (!SumBins(kind, point, of_strands.As<WeightSums>(), of_bins.As<WeightSums>(), execution))
      return kNaN;
    const double* const log_total = of_bins[0];
    const double* const spread = of_bins[2];
    const double* const total = kind == Weights::kPlain ? of_bins[1] : nullptr;
    if (gradient.empty()) return statistic_.Evaluate({log_total, spread, total});

    const Triple slopes(bins().size());
    const double value = statistic_.Evaluate({log_total, spread, total, slopes[0], slopes[1]});
    if (!std::isfinite(value)) return value;
    // By a row's log-weight, log_total has the derivative p, and spread 2 p (p - spread).
    // By its plain weight w, each is that over w.
    const auto factors = of_strands.As<ShareFactors>();
    for (size_t i = 0; i < leaders_.size(); ++i) {
      const uint32_t leader = leaders_[i];
      const double share_of_one = total == nullptr ? 1 : 1 / total[i];
      if (total == nullptr) factors.log_total[leader] = log_total[i];
      factors.linear[leader] = (slopes[0][i] - 2 * spread[i] * slopes[1][i]) * share_of_one;
      factors.square[leader] = 2 * slopes[1][i] * share_of_one * share_of_one;
    }
    FollowLeaders(factors);

    const RowFunction& function = bank().function(kind);
    const RowFunction::Point at(function, point, true);
    const BlockSums blocks(strands_.blocks.size() - 1, function.totals(), execution,
                           [&](size_t block, std::span<double> totals) {
                             RowFunction::Tiles tiles(at);
                             return Sweep(kind, block, tiles, [&](const StrandTile& tile) {
                               ScaleShares(tile, factors, tiles.seed(0));
                               tiles.Backward(totals.data());
                               return true;
                             });
                           });
    const std::span<const double> totals = blocks.Fold();
    if (kind == Weights::kPlain && !AllFinite(totals)) return kNaN;
    at.AddGradient(totals, weight, gradient);
    return value;
  }

  // Hands each tile of a block, with its weights, to `body`.
  template <typename Body>
  bool Sweep(Weights kind, size_t block, RowFunction::Tiles& tiles, Body body) const {
    size_t bundle = strands_.blocks[block];
    return ForEachTile(strands_.starts[bundle], strands_.starts[strands_.blocks[block + 1]],
                       [&](size_t first, size_t count) {
                         tiles.Forward(first, count);
                         return body({strands_, bundle, first, kind, {tiles.output(0), count}});
                       });
  }

  // Leaves `of_bins` finished, and in the statistic's order. False if a weight is undefined, or if
  // plain weights do not serve.
  bool SumBins(Weights kind, std::span<const double> point, const WeightSums& of_strands,
               const WeightSums& of_bins, const Execution& execution) const {
    const RowFunction::Point at(bank().function(kind), point, false);
    const bool defined = ForEachBlock(strands_.blocks.size() - 1, execution, [&](size_t block) {
      RowFunction::Tiles tiles(at);
      return Sweep(kind, block, tiles, [&](const StrandTile& tile) {
        const size_t first_strand = tile.bundle * kLanes;
        SumStrands(tile, of_strands);
        return std::isfinite(of_strands.sum[first_strand]);
      });
    });
    if (!defined) return false;
    const bool plain = kind == Weights::kPlain;
    JoinFollowers(plain, of_strands);
    // Keeps a bin whose plain weights underflow from looking as if it could have none.
    const double least = plain ? kUnseenWeight : 0;
    const size_t count = leaders_.size();
    for (size_t i = 0; i < count; ++i) {
      of_bins.sum[i] = of_strands.sum[leaders_[i]] + least;
      of_bins.squares[i] = of_strands.squares[leaders_[i]] + least * least;
    }
    const double total = SumOf({of_bins.sum, count});
    if (!plain) {
      for (size_t i = 0; i < count; ++i) of_bins.shift[i] = of_strands.shift[leaders_[i]];
      FinishSums(of_bins, count, count);
      return !std::isnan(total);
    }
    const size_t with_data = statistic_.bins_with_data();
    std::fill_n(of_bins.shift, RoundUp(with_data, kLanes), 0);
    FinishSums(of_bins, count, with_data);
    return IsWellScaled(total) && std::all_of(of_bins.sum, of_bins.sum + with_data, IsWellScaled);
  }

  void JoinFollowers(bool plain, const WeightSums& of_strands) const {
    const auto [shift, sum, squares] = of_strands;
    for (const uint32_t from : strands_.followers) {
      const uint32_t to = strands_.leaders[strands_.bins[from]];
      if (plain) {
        sum[to] += sum[from];
        squares[to] += squares[from];
        continue;
      }
      const auto [light, heavy] =
          shift[from] > shift[to] ? std::pair(to, from) : std::pair(from, to);
      const double scale = std::exp(shift[light] - shift[heavy]);
      shift[to] = shift[heavy];
      sum[to] = sum[heavy] + scale * sum[light];
      squares[to] = squares[heavy] + scale * scale * squares[light];
    }
  }

  void FollowLeaders(const ShareFactors& factors) const {
    for (const uint32_t follower : strands_.followers) {
      const uint32_t leader = strands_.leaders[strands_.bins[follower]];
      factors.log_total[follower] = factors.log_total[leader];
      factors.linear[follower] = factors.linear[leader];
      factors.square[follower] = factors.square[leader];
    }
  }

  v1::BinnedTerm::Statistic kind_;
  v1::BinnedTerm::Normalization normalization_;
  std::vector<size_t> stratum_data_;
  Strands strands_;
  BinStatistic statistic_;
  // Each bin's first strand, in the statistic's order.
  std::vector<uint32_t> leaders_;
};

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
