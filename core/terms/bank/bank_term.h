// What the terms that reweight a bank share, and what audits, predictions and figures ask of them.
// An unbinned term has one bin for each stratum.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/model/term.h"
#include "core/terms/bank/bank_sweep.h"
#include "core/terms/bank/binning.h"
#include "core/terms/bank/weights.h"

namespace steelyard {

// Stands in a bank's order where a position holds no row.
inline constexpr uint32_t kPadding = std::numeric_limits<uint32_t>::max();

// The weights of a bank's rows, in the order that its term wants.
struct Bank {
  // `order` is the row of the table at each position, or kPadding. Padding is given the values of
  // the row kLanes positions before it, if there is one.
  static absl::StatusOr<Bank> Build(const v1::Reweighting& spec, const KeptRows& table,
                                    std::vector<uint32_t> order, const TermContext& context);

  const RowFunction& function(Weights kind) const {
    return kind == Weights::kPlain ? weight : log_weight;
  }

  RowFunction log_weight;
  RowFunction weight;
  std::vector<uint32_t> order;
  RowNames names;
};

// For each bin.
struct BinWeights {
  // log(sum of w)
  std::vector<double> log_total;
  // (sum of w^2) / (sum of w)^2. Empty for a term that has no use for it.
  std::vector<double> spread;
};

class BankTerm : public Term {
 public:
  // Some rows: their places in the table (or kPadding), their bins, and their shares of their bins'
  // weights.
  struct Shares {
    std::span<const uint32_t> rows;
    const uint32_t* bins;
    const double* shares;
  };
  // The part of the log-likelihood that depends on the bank.
  using Score = std::function<double(const BinWeights&)>;

  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                  const Execution& execution) const final;
  void AddTo(std::span<Evaluation> evaluations, double weight,
             const Execution& execution) const final;
  size_t points_together() const final;

  const Grid& grid() const { return grid_; }
  const std::vector<Bin>& bins() const { return bins_; }
  const Bank& bank() const { return bank_; }

  // Calls visit(row of the table, bin) for the whole bank.
  virtual void VisitRows(absl::FunctionRef<void(uint32_t, uint32_t)> visit) const = 0;

  virtual BinWeights Weigh(std::span<const double> point, const Execution& execution) const = 0;

  // Goes through the whole bank, on the calling thread. `weights` are those at `point`.
  virtual void VisitShares(std::span<const double> point, const BinWeights& weights,
                           absl::FunctionRef<void(const Shares&)> visit) const = 0;

  // For each bin.
  virtual std::vector<double> ExpectedCounts(const BinWeights& weights) const = 0;

  // For a part of the bank that has these many rows in each bin.
  virtual Score ScoreWith(std::span<const size_t> bank_rows) const = 0;

  size_t bytes() const override;

 protected:
  BankTerm(Bank bank, Grid grid, std::vector<Bin> bins);

  // The part of the log-likelihood that needs no bank, as in Evaluate.
  virtual double EvaluateData(const Evaluation& at, double weight,
                              const Execution& execution) const = 0;
  // The rest.
  virtual std::unique_ptr<BankSweep> NewSweep(Weights kind, const Evaluation& at,
                                              double weight) const = 0;
  virtual size_t blocks() const = 0;

  // Names a bank row whose weight is undefined, or a bin whose data have no weight. Or nothing.
  std::string ExplainWeights(std::span<const double> point) const;

 private:
  // Sets each value to the term's own.
  void EvaluateTogether(std::span<Evaluation> evaluations, double weight,
                        const Execution& execution) const;

  Bank bank_;
  Grid grid_;
  std::vector<Bin> bins_;
};

}  // namespace steelyard
