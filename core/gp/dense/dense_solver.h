// Any kernel, in any number of dimensions, by a Cholesky factorisation of K.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/gp/dense/cholesky.h"
#include "core/gp/kernels/pairs.h"
#include "core/gp/solver.h"
#include "core/gp/workspace.h"

namespace steelyard::gp {

class DenseSolver final : public Solver {
 public:
  // The size of one matrix. Each evaluation takes one, as does each fixed matrix of K.
  static double MatrixBytes(size_t rows);

  // The kernel may have no products, and the inputs then no dimensions.
  DenseSolver(Kernel kernel, size_t rows, size_t dimensions);

  // Adds a symmetric matrix to K, times the argument of index `factor`.
  void AddMatrix(size_t factor, absl::FunctionRef<double(size_t, size_t)> entry);

  // K, by rows.
  std::vector<double> Covariance(const Operands& operands) const;

  // Factors a K that will never change, and returns its singular row or Likelihood::kNoRow. From
  // then on evaluations take quadratic time, and set the adjoints of the residuals alone. K may
  // have at most one fixed matrix.
  size_t Freeze(const Operands& operands, const Execution& execution);

  std::string name() const override;
  size_t bytes() const override;
  size_t evaluation_bytes() const override;
  double ConditionBytes(size_t targets, bool with_draws) const override;

  Likelihood LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                           const Execution& execution) const override;
  bool Whiten(const Operands& operands, std::span<double> white,
              const Execution& execution) const override;
  Conditional Condition(const Operands& operands, const Query& query,
                        const Execution& execution) const override;

 private:
  // K = U'U, and the likelihood of residuals that are all 0.
  struct Factorization {
    Strips u;
    Likelihood at_zero;
  };

  struct FixedMatrix {
    size_t factor;
    Buffer strips;
  };

  Strips Square(double* data) const { return {data, height_, width_, padding_}; }
  // The kernel's part of a strip, which starts at row padding_.
  Pairs PairsOf(const Inputs& inputs, size_t strip) const;
  bool frozen() const { return frozen_.size() != 0; }
  size_t WorkSize() const;
  Execution Worthwhile(const Execution& execution) const;

  // Sets the blocks of K on and above the diagonal.
  void Assemble(const Operands& operands, Strips matrix, const Execution& execution) const;
  Factorization Factor(const Operands& operands, Strips matrix, const Execution& execution) const;
  Factorization FactorUnlessFrozen(const Operands& operands, Workspace& workspace,
                                   const Execution& execution) const;
  // U'^-1 r, padded with zeros.
  std::span<double> Whitened(const Operands& operands, Strips u, Workspace& workspace) const;
  void PullBack(const Operands& operands, Strips adjoint, const Adjoints& adjoints,
                const Execution& execution) const;

  Kernel kernel_;
  size_t rows_;
  size_t dimensions_;
  size_t width_ = StripWidth();
  // K is padded in front to whole strips: row i is the matrix's row padding_ + i.
  size_t size_;
  size_t padding_;
  size_t height_;
  std::vector<FixedMatrix> matrices_;
  Buffer frozen_;
  Likelihood frozen_at_zero_;
};

}  // namespace steelyard::gp
