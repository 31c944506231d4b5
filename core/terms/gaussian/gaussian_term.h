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

class GaussianTerm final : public Term {
 public:
  static absl::StatusOr<std::unique_ptr<Term>> Make(const v1::GaussianTerm& spec,
                                                    const TermContext& context);

  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                  const Execution& execution) const override;
  std::string Explain(std::span<const double> point) const override;
  size_t bytes() const override;
  size_t evaluation_bytes() const override;

  const gp::Solver& solver() const { return *solver_; }
  // None if there is no kernel.
  const std::vector<std::string>& component_names() const { return kernel_.component_names; }

  // The kernel's process given the data, without the mean function.
  absl::StatusOr<gp::Conditional> Condition(std::span<const double> point, const gp::Query& query,
                                            const Execution& execution) const;

  // For each row, the diagonal of K less the kernel's part.
  std::vector<double> NoiseVariances(std::span<const double> point) const;

 private:
  // The solver's operands at one point.
  class Mapped;

  explicit GaussianTerm(const KeptRows& data) : rows_(data.indices), names_(data) {}

  size_t WorkSize() const { return 2 * (kernel_.arguments.size() + rows_.size()); }

  std::vector<uint32_t> rows_;
  RowNames names_;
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

// The kernel's inputs for some rows. `key` is the term's.
absl::StatusOr<gp::Inputs> GaussianInputs(const v1::GaussianTerm& spec, const KeptRows& rows,
                                          const Key& key, const Scope& scope,
                                          const Execution& execution);

}  // namespace steelyard
