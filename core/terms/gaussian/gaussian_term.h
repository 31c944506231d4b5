// Data that are normal about a mean formula, with covariance
//
//   K = kernel + diag(variance) + fixed matrices, each times a factor
//
// Formulas give each row's residual, variance, inputs and scale, and the arguments of the kernel
// and the matrices. A solver of core/gp does the rest, and the formulas pull its adjoints back to
// the parameters.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/formula/runtime/scalar_function.h"
#include "core/gp/solver.h"
#include "core/model/term.h"
#include "core/terms/gaussian/gaussian_inputs.h"
#include "core/terms/gaussian/kernel_formula.h"

namespace steelyard {

class GaussianTerm final : public SinglePointTerm {
 public:
  static TermTables Tables(const v1::TermSpec& term) { return {term.gaussian().data()}; }
  static absl::StatusOr<std::unique_ptr<Term>> Make(const v1::TermSpec& term_spec,
                                                    const TermContext& context);

  std::vector<double> Pointwise(std::span<const double> point,
                                const Execution& execution) const override;
  std::string Explain(std::span<const double> point) const override;
  size_t cost() const override;
  size_t bytes() const override;
  size_t evaluation_bytes() const override;
  std::vector<const RowFunction*> row_functions() const override { return {&of_rows_}; }

  // In gaussian_prediction.cc.
  std::vector<Quantity> quantities() const override;
  absl::StatusOr<Predictor> MakePredictor(const v1::PredictOptions& options, const KeptRows* inputs,
                                          const Execution& execution) const override;
  // In gaussian_checks.cc.
  absl::StatusOr<std::vector<size_t>> MeasuredColumns(std::span<const double>) const override;
  absl::StatusOr<std::vector<Finding>> Check(const CheckContext& context) const override;
  // In gaussian_figure.cc.
  absl::StatusOr<Figure> Draw(Draws draws, const Execution& execution) const override;

 private:
  // The solver's operands at one point.
  class AtPoint;
  class Conditioner;
  class Plotter;

  // Of one summand of `covariance`.
  struct MatrixDiagonal {
    // The index of an argument.
    size_t factor;
    std::vector<double> values;
  };

  GaussianTerm(const v1::GaussianTerm& spec, const TermScope& scope, KeptRows data)
      : spec_(spec), scope_(scope), data_(std::move(data)) {}

  // Sets the members, for a spec that has the keys that it needs.
  absl::Status Build(const TermContext& context);
  // Keeps the values of those that no parameter changes, and adds the rest to `outputs`.
  void SplitInputs(const Graph& graph, const BoundInputs& inputs, std::vector<NodeId>& outputs,
                   const Execution& execution);

  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                  const Execution& execution) const override;

  size_t rows() const { return data_.indices.size(); }
  std::string Name(size_t row) const { return data_.Name(data_.indices[row]); }
  size_t WorkSize() const { return 2 * (argument_count_ + rows()); }
  bool has_log_det() const { return !spec_.has_log_det() || spec_.log_det(); }

  // L^-1 r, where K = L L': one value for each row. Under the model they are independent standard
  // normals. Each is a row's error given the rows that the solver takes before it.
  absl::StatusOr<std::vector<double>> WhitenedResiduals(std::span<const double> point,
                                                        const Execution& execution) const;

  // The kernel's process given the data, without the mean function or the targets' scales.
  absl::StatusOr<gp::Conditional> Condition(std::span<const double> point, const gp::Query& query,
                                            const Execution& execution) const;
  // The columns of `rows` that the inputs read and, if asked, the mean function, and the scale and
  // the groups.
  absl::StatusOr<std::vector<size_t>> ColumnsRead(const KeptRows& rows, bool with_mean,
                                                  bool with_process = true) const;
  // The solver's group for each of `rows`.
  absl::StatusOr<std::vector<uint32_t>> GroupsOf(const KeptRows& rows,
                                                 const Execution& execution) const;
  // For each row, the square root of the diagonal of K less the kernel's part.
  std::vector<double> ErrorBars(Draws draws) const;

  const v1::GaussianTerm& spec_;
  TermScope scope_;
  KeptRows data_;
  // Its outputs are the residual, the variance, and then the coordinates and the scale if
  // parameters change them.
  RowFunction of_rows_;
  BoundKernel kernel_;
  ScalarFunction arguments_;
  size_t argument_count_ = 0;
  // The coordinates and the scales, less those that parameters change.
  gp::Inputs fixed_inputs_;
  bool coordinates_vary_ = false;
  bool scales_vary_ = false;
  // Of each row, or empty.
  std::vector<uint32_t> groups_;
  std::unique_ptr<gp::Solver> solver_;
  std::vector<MatrixDiagonal> diagonals_;
};

inline std::string VarianceOf(const v1::GaussianTerm& spec) {
  return spec.variance().empty() ? "0" : spec.variance();
}

}  // namespace steelyard
