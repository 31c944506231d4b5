// Data that are normal about a mean formula, with covariance
//
//   K = kernel + diag(variance) + a fixed matrix
//
// Formulas give each row's residual and variance, and the kernel's arguments. A solver of core/gp
// does the rest, and the formulas pull its adjoints back to the parameters.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/formula/runtime/scalar_function.h"
#include "core/gp/solver.h"
#include "core/model/term.h"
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

  // In gaussian_prediction.cc.
  std::vector<Quantity> quantities() const override;
  absl::StatusOr<Predictor> MakePredictor(const v1::PredictOptions& options, const KeptRows* inputs,
                                          const Execution& execution) const override;
  // In gaussian_checks.cc.
  absl::StatusOr<std::vector<Finding>> Check(const CheckContext& context) const override;
  // In gaussian_figure.cc.
  absl::StatusOr<Figure> Draw(Draws draws, const Execution& execution) const override;

 private:
  // The solver's operands at one point.
  class Mapped;
  class Forecast;

  GaussianTerm(const v1::GaussianTerm& spec, const TermScope& scope, KeptRows data)
      : spec_(spec), scope_(scope), data_(std::move(data)) {}

  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                  const Execution& execution) const override;

  size_t rows() const { return data_.indices.size(); }
  std::string Name(size_t row) const { return data_.Name(data_.indices[row]); }
  size_t WorkSize() const { return 2 * (kernel_.arguments.size() + rows()); }

  // L^-1 r, where K = L L': one value for each row. Under the model they are independent standard
  // normals. Each is a row's error given the rows that the solver takes before it.
  absl::StatusOr<std::vector<double>> WhitenedResiduals(std::span<const double> point,
                                                        const Execution& execution) const;

  // The kernel's process given the data, without the mean function.
  absl::StatusOr<gp::Conditional> Condition(std::span<const double> point, const gp::Query& query,
                                            const Execution& execution) const;
  // The columns of `rows` that the inputs and, if asked, the mean function read.
  absl::StatusOr<std::vector<size_t>> ColumnsRead(const KeptRows& rows, bool with_mean) const;
  // For each row, the square root of the diagonal of K less the kernel's part.
  std::vector<double> ErrorBars(Draws draws) const;

  const v1::GaussianTerm& spec_;
  TermScope scope_;
  KeptRows data_;
  // Its outputs are the residual and the variance.
  RowFunction of_rows_;
  BoundKernel kernel_;
  ScalarFunction arguments_;
  std::unique_ptr<gp::Solver> solver_;
  // The diagonal of the fixed matrix, if there is one.
  std::vector<double> fixed_variances_;
};

inline std::string VarianceOf(const v1::GaussianTerm& spec) {
  return spec.variance().empty() ? "0" : spec.variance();
}

// The kernel's inputs for some rows.
absl::StatusOr<gp::Inputs> GaussianInputs(const v1::GaussianTerm& spec, const KeptRows& rows,
                                          const TermScope& term, const Execution& execution);

}  // namespace steelyard
