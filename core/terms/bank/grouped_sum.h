// The likelihood of weighted rows. Each row's weight w is a formula. Each group of rows gets its
// sums of w and w^2, a formula over the groups gives the value, and the gradient is pulled back the
// same way. Nothing is taped, so an evaluation takes no memory for each row.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/model/term.h"
#include "core/terms/bank/binning.h"
#include "core/terms/bank/weights.h"

namespace steelyard {

// For each group.
struct GroupWeights {
  // log(sum of w), and (sum of w^2) / (sum of w)^2. NaN if a weight is undefined.
  std::vector<double> log_total;
  std::vector<double> spread;
  Weights kind = Weights::kLog;
};

class GroupedSum : public Term {
 public:
  // Rows of one table. The sums of several sources add in each group.
  struct Source {
    const KeptRows* table;
    // For each kept row.
    std::vector<uint32_t> groups;
    // What to call the log-weight in messages.
    std::string formula;
    Graph graph = {};
    NodeId log_weight = 0;
    // The kept rows whose weights are subtracted, as places among them.
    std::vector<uint32_t> negative = {};
    // Tells it from the other sources.
    std::string component = {};
  };

  // A source, ready to run.
  struct Bank {
    // Without its indices: `Strands::rows` has them.
    KeptRows table;
    std::string formula;
    std::string component;
    RowFunction log_weight;
    RowFunction weight;
    size_t first_block;
    size_t first_position;
  };

  // Some rows of one bank.
  struct Shares {
    size_t bank;
    size_t first_position;
    // Their places in the table, or kPadding.
    std::span<const uint32_t> rows;
    const uint32_t* groups;
    // Of their groups' weights. Padding has none.
    const double* shares;
  };

  // Every group, and every source, has rows. `grid` names them.
  static absl::StatusOr<GroupedSum> Make(std::vector<Source> sources, Grid grid,
                                         std::vector<Group> groups, Statistic statistic,
                                         const TermContext& context);

  void AddTo(std::span<Evaluation> evaluations, double weight,
             const Execution& execution) const override;
  size_t points_together() const override;
  // One value for each group.
  std::vector<double> Pointwise(std::span<const double> point,
                                const Execution& execution) const override;
  std::string Explain(std::span<const double> point) const override;
  size_t cost() const override { return strands_.rows.size(); }
  size_t bytes() const override;
  size_t evaluation_bytes() const override;
  std::vector<const RowFunction*> row_functions() const override;

  // In bank_folds.cc.
  std::vector<v1::BankHealth> Health(std::span<const double> point,
                                     const Execution& execution) const override;
  std::vector<Subsampler> Subsample(std::span<const FoldSet> unions, uint64_t seed) const override;

  const Grid& grid() const { return grid_; }
  const std::vector<Group>& groups() const { return groups_; }
  const std::vector<Bank>& banks() const { return banks_; }
  // The row of its bank's table at each position, or kPadding.
  std::span<const uint32_t> RowsOf(size_t bank) const;

  GroupWeights Weigh(std::span<const double> point, const Execution& execution) const;
  // Goes through all the rows, on the calling thread. `weights` are those at `point`.
  void VisitShares(std::span<const double> point, const GroupWeights& weights,
                   absl::FunctionRef<void(const Shares&)> visit) const;
  // The statistic's mu, for each group.
  virtual std::vector<double> ExpectedCounts(const GroupWeights& weights) const;

 private:
  friend class Sweep;
  friend class BankFolds;
  friend class HealthMeter;

  GroupedSum(Grid grid, std::vector<Group> groups, Statistic statistic, size_t free_parameters);

  // Adds to the first bank's health what the groups' sums say.
  virtual void AmendHealth(const GroupWeights&, v1::BankHealth&) const {}
  // What to say of a group with data, none of whose rows has any weight.
  virtual std::string DescribeEmpty(const Group& group) const;

  absl::Status AddBank(Source source, const TermContext& context);

  Grid grid_;
  std::vector<Group> groups_;
  Statistic statistic_;
  GroupFormula formula_;
  Strands strands_;
  std::vector<Bank> banks_;
  // Each group's first strand, in the formula's order.
  std::vector<uint32_t> leaders_;
};

// The values of the chosen groups, with the room that vector loops need.
std::vector<double> Pick(std::span<const double> values, std::span<const uint32_t> chosen);

}  // namespace steelyard
