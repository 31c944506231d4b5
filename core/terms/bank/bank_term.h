// What the terms that reweight a bank share: the bank's weights, and the data beside them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/terms/bank/checks/bank_checks.h"
#include "core/terms/bank/grouped_sum.h"

namespace steelyard {

class BankTerm : public GroupedSum {
 public:
  // `data` are the rows in the likelihood, and `uncovered` those left out for want of bank rows.
  // The first `matched_axes` of the grid are strata in which the bank is scaled to the data.
  BankTerm(GroupedSum sum, const TermScope& scope, KeptRows data, KeptRows uncovered,
           size_t matched_axes, std::vector<ShownColumn> columns = {})
      : GroupedSum(std::move(sum)),
        scope_(scope),
        data_(std::move(data)),
        uncovered_(std::move(uncovered)),
        matched_axes_(matched_axes),
        columns_(std::move(columns)) {}

  size_t bytes() const override {
    return GroupedSum::bytes() + data_.indices.size() * sizeof(uint32_t);
  }

  // In bank_prediction.cc.
  std::vector<Quantity> quantities() const final;
  absl::StatusOr<Predictor> MakePredictor(const v1::PredictOptions& options, const KeptRows* inputs,
                                          const Execution& execution) const final;

  absl::StatusOr<Figure> Draw(Draws draws, const Execution& execution) const final;

  absl::StatusOr<std::vector<Finding>> Check(const CheckContext& context) const override;

 protected:
  BankAndData ToCheck(const KeptRows& data) const { return {*this, scope_, data, uncovered_}; }
  const KeptRows& data() const { return data_; }
  const std::vector<ShownColumn>& columns() const { return columns_; }

  // One for each axis of the grid, and then for each column. Without a point, nothing is expected.
  std::vector<Histogram> Project(std::optional<std::span<const double>> point,
                                 const Execution& execution) const;

  // Calls visit(row of the table, how many data it stands for) for the data.
  virtual void VisitData(std::optional<std::span<const double>> point,
                         absl::FunctionRef<void(uint32_t, double)> visit) const;

  // The two forms of a predicted histogram: a row for each bin of the grid, or of each projection.
  virtual Predictor HistogramPredictor() const;
  Predictor ProjectionsPredictor() const;

 private:
  using Values = std::function<std::vector<double>(std::span<const double>, const Execution&)>;

  Predictor CertainPredictor(size_t rows, std::function<Table()> places, Values values) const;
  Predictor ComponentsPredictor() const;
  Predictor WeightsPredictor() const;
  // One for each other axis within each stratum, or within each few if they are many.
  std::vector<Histogram> ProjectWithinStrata(std::span<const double> point,
                                             const Execution& execution) const;
  // For each bank, its part of each group's expected count.
  std::vector<std::vector<double>> ExpectedOfBanks(std::span<const double> point,
                                                   const Execution& execution) const;

  TermScope scope_;
  KeptRows data_;
  KeptRows uncovered_;
  size_t matched_axes_;
  std::vector<ShownColumn> columns_;
};

}  // namespace steelyard
