#include "core/terms/bank/unbinned_term.h"

#include <algorithm>
#include <cmath>

#include "core/model/blocks.h"
#include "core/terms/bank/bank_term.h"
#include "core/terms/bank/weights.h"
#include "core/terms/rows/rows_term.h"

namespace steelyard {
namespace {

// A block of work: consecutive positions of one stratum.
struct Piece {
  uint32_t stratum;
  size_t begin;
  size_t end;
};

// Sorts the bank by stratum. Each begins at a multiple of kLanes.
std::vector<Piece> SortByStratum(const Binning& binning, std::span<const uint32_t> rows,
                                 std::vector<uint32_t>& order) {
  const size_t length = RowsOfABlock(rows.size());
  std::vector<Piece> pieces;
  std::vector<size_t> next;
  size_t begin = 0;
  for (uint32_t stratum = 0; stratum < binning.bins.size(); ++stratum) {
    const size_t end = begin + binning.bins[stratum].bank;
    next.push_back(begin);
    for (; begin < end; begin += length)
      pieces.push_back({stratum, begin, std::min(end, begin + length)});
    begin = RoundUp(end, kLanes);
  }
  order.assign(begin, kPadding);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (binning.of_bank[i] != kNoBin) order[next[binning.of_bank[i]]++] = rows[i];
  }
  return pieces;
}

// What each piece sums. The weights, and the gradient's totals with them, are relative to the
// shift.
enum Field : uint8_t { kShift, kSum, kTotals };

void RaiseShift(double largest, std::span<double> sums) {
  if (!(largest > sums[kShift])) return;
  const double scale = std::exp(std::exchange(sums[kShift], largest) - largest);
  for (double& sum : sums.subspan(kSum)) sum *= scale;
}

// The gradient of a sum of weights needs no more than the weights, so one pass gives both.
bool SumPiece(const Piece& piece, Weights kind, const RowFunction::Point& at, bool with_gradient,
              std::span<double> sums) {
  RowFunction::Tiles tiles(at);
  double* const seeds = with_gradient ? tiles.seed(0) : nullptr;
  if (kind == Weights::kLog) {
    sums[kShift] = kLogOfNothing;
  } else if (with_gradient) {
    std::fill_n(seeds, std::min(piece.end - piece.begin, kTileRows), 1);
  }
  return ForEachTile(piece.begin, piece.end, [&](size_t first, size_t count) {
    tiles.Forward(first, count);
    const std::span<const double> values(tiles.output(0), count);
    if (kind == Weights::kLog) RaiseShift(LargestOf(values), sums);
    sums[kSum] += kind == Weights::kLog ? SumWeights(values, sums[kShift], seeds) : SumOf(values);
    if (with_gradient) tiles.Backward(sums.data() + kTotals);
    return std::isfinite(sums[kSum]);
  });
}

class UnbinnedTerm final : public BankTerm {
 public:
  UnbinnedTerm(Bank bank, Binning binning, std::vector<Piece> pieces, std::unique_ptr<Term> data)
      : BankTerm(std::move(bank), std::move(binning.grid), std::move(binning.bins)),
        pieces_(std::move(pieces)),
        data_(std::move(data)) {}

  std::string Explain(std::span<const double> point) const override {
    return std::isfinite(data_->Evaluate(point, 1, {}, {})) ? ExplainWeights(point)
                                                            : data_->Explain(point);
  }

  size_t bytes() const override { return BankTerm::bytes() + data_->bytes(); }

  void VisitRows(absl::FunctionRef<void(uint32_t, uint32_t)> visit) const override {
    for (const Piece& piece : pieces_) {
      for (size_t i = piece.begin; i < piece.end; ++i) visit(bank().order[i], piece.stratum);
    }
  }

  BinWeights Weigh(std::span<const double> point, const Execution& execution) const override {
    const RowFunction::Point at(bank().log_weight, point, false);
    const BlockSums sums(blocks(), kTotals, execution, [&](size_t piece, std::span<double> own) {
      return SumPiece(pieces_[piece], Weights::kLog, at, false, own);
    });
    return {.log_total = LogTotals(sums), .spread = {}};
  }

  void VisitShares(std::span<const double> point, const BinWeights& weights,
                   absl::FunctionRef<void(const Shares&)> visit) const override {
    const RowFunction::Point at(bank().log_weight, point, false);
    RowFunction::Tiles tiles(at);
    std::vector<uint32_t> strata;
    for (const Piece& piece : pieces_) {
      strata.assign(std::min(kTileRows, piece.end - piece.begin), piece.stratum);
      ForEachTile(piece.begin, piece.end, [&](size_t first, size_t count) {
        tiles.Forward(first, count);
        SumWeights({tiles.output(0), count},
                   std::max(weights.log_total[piece.stratum], kLogOfNothing), tiles.seed(0));
        visit({std::span(bank().order).subspan(first, count), strata.data(), tiles.seed(0)});
        return true;
      });
    }
  }

  std::vector<double> ExpectedCounts(const BinWeights&) const override {
    std::vector<double> counts(bins().size());
    std::ranges::transform(bins(), counts.begin(), &Bin::data);
    return counts;
  }

  Score ScoreWith(std::span<const size_t> bank_rows) const override {
    return
        [this, rows = std::vector(bank_rows.begin(), bank_rows.end())](const BinWeights& weights) {
          double score = 0;
          for (size_t i = 0; i < rows.size(); ++i) {
            if (rows[i] > 0) score -= bins()[i].data * weights.log_total[i];
          }
          return score;
        };
  }

 private:
  class Sweep;

  double EvaluateData(const Evaluation& at, double weight,
                      const Execution& execution) const override {
    return data_->Evaluate(at.point, weight, at.gradient, execution);
  }
  std::unique_ptr<BankSweep> NewSweep(Weights kind, const Evaluation& at,
                                      double weight) const override;
  size_t blocks() const override { return pieces_.size(); }

  std::vector<double> LogTotals(const BlockSums& sums) const {
    std::vector<double> shifts(bins().size(), kLogOfNothing);
    std::vector<double> totals(bins().size());
    for (size_t i = 0; i < pieces_.size(); ++i) {
      shifts[pieces_[i].stratum] = std::max(shifts[pieces_[i].stratum], sums[i][kShift]);
    }
    for (size_t i = 0; i < pieces_.size(); ++i) {
      totals[pieces_[i].stratum] +=
          sums[i][kSum] * std::exp(sums[i][kShift] - shifts[pieces_[i].stratum]);
    }
    for (size_t i = 0; i < totals.size(); ++i) totals[i] = shifts[i] + std::log(totals[i]);
    return totals;
  }

  std::vector<Piece> pieces_;
  std::unique_ptr<Term> data_;
};

class UnbinnedTerm::Sweep final : public BankSweep {
 public:
  Sweep(const UnbinnedTerm& term, Weights kind, const Evaluation& at, double weight)
      : BankSweep(term.bank().function(kind), kind, at, -weight),
        term_(term),
        sums_(term.blocks(), kTotals + totals_wanted()) {}

 private:
  bool Visit(size_t piece) override {
    return SumPiece(term_.pieces_[piece], kind(), at(), with_gradient(), sums_[piece]);
  }

  void EndPass() override {
    const std::vector<Bin>& strata = term_.bins();
    const std::vector<double> log_totals = term_.LogTotals(sums_);
    double value = 0;
    for (size_t i = 0; i < strata.size(); ++i) {
      if (kind() == Weights::kPlain && !IsWellScaled(std::exp(log_totals[i]))) return Finish(kNaN);
      value -= strata[i].data * (log_totals[i] - std::log(strata[i].bank));
    }
    if (!with_gradient() || !std::isfinite(value)) return Finish(value);

    for (size_t i = 0; i < term_.blocks(); ++i) {
      const uint32_t stratum = term_.pieces_[i].stratum;
      const double scale = strata[stratum].data * std::exp(sums_[i][kShift] - log_totals[stratum]);
      for (double& total : sums_[i].subspan(kTotals)) total *= scale;
    }
    FinishWithGradient(value, sums_.Fold().subspan(kTotals));
  }

  const UnbinnedTerm& term_;
  const BlockSums sums_;
};

std::unique_ptr<BankSweep> UnbinnedTerm::NewSweep(Weights kind, const Evaluation& at,
                                                  double weight) const {
  return std::make_unique<Sweep>(*this, kind, at, weight);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Term>> MakeUnbinnedTerm(const v1::UnbinnedTerm& spec,
                                                       const TermContext& context) {
  context.info.set_kind("unbinned");
  const v1::Reweighting& reweighting = spec.reweighting();
  ASSIGN_OR_RETURN(const KeptRows* data, context.Load("data", reweighting.data()));
  ASSIGN_OR_RETURN(const KeptRows* table, context.Load("bank", reweighting.bank()));
  ASSIGN_OR_RETURN(Binning binning,
                   BinRows(reweighting.strata(), {}, *data, *table, false, context));

  const KeptRows covered = RowsInBins(*data, binning.of_data);
  ASSIGN_OR_RETURN(std::unique_ptr<Term> events,
                   MakeRowsTerm(reweighting.log_density(), covered, context));

  std::vector<uint32_t> order;
  std::vector<Piece> pieces = SortByStratum(binning, table->indices, order);
  ASSIGN_OR_RETURN(Bank bank, Bank::Build(reweighting, *table, std::move(order), context));
  return std::make_unique<UnbinnedTerm>(std::move(bank), std::move(binning), std::move(pieces),
                                        std::move(events));
}

}  // namespace steelyard
