// K = alpha A + beta B, for fixed matrices A and B, in quadratic time.
//
// One generalised eigendecomposition gives a W for which W A W' and W B W' are both diagonal, and
// so is W K W'. Then W r has independent elements, whatever alpha and beta are.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/gp/dense/dense_solver.h"

namespace steelyard::gp {

class SpectralSolver final : public Solver {
 public:
  struct Summand {
    // The index of an argument.
    size_t factor;
    // By rows.
    std::vector<double> matrix;
  };

  // The decomposition takes as long as a few hundred Cholesky factorisations, and cannot be
  // stopped. With this many rows that is several seconds.
  static constexpr size_t kMostRows = 2000;
  // How many matrices it borrows.
  static constexpr size_t kWorkMatrices = 5;

  // `dense` must have the same K. It is returned as it is if no sum of A and B is well conditioned.
  static std::unique_ptr<Solver> Make(std::unique_ptr<DenseSolver> dense, size_t rows,
                                      std::array<Summand, 2> summands);

  std::string name() const override { return "dense, diagonalised once"; }
  size_t bytes() const override { return dense_->bytes() + w_.size() * sizeof(double); }
  size_t evaluation_bytes() const override { return dense_->evaluation_bytes(); }
  double ConditionBytes(size_t targets, bool with_draws) const override {
    return dense_->ConditionBytes(targets, with_draws);
  }

  // Puts all that K contributes to the gradient in the adjoints of alpha and beta.
  Likelihood LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                           const Execution& execution) const override;
  bool Whiten(const Operands& operands, std::span<double> white,
              const Execution& execution) const override {
    return dense_->Whiten(operands, white, execution);
  }
  Conditional Condition(const Operands& operands, const Query& query,
                        const Execution& execution) const override {
    return dense_->Condition(operands, query, execution);
  }

 private:
  // The diagonal of W A W' or of W B W'.
  struct Spectrum {
    size_t factor = 0;
    std::vector<double> values = {};
    // The size of the numbers that they were computed from, which sets their rounding error.
    double scale = 0;
  };

  SpectralSolver() = default;

  // It also serves the points at which K is nearly singular.
  std::unique_ptr<DenseSolver> dense_;
  // By rows, padded with zeros as Project needs.
  Buffer w_;
  double log_det_w_ = 0;
  std::array<Spectrum, 2> spectra_;
};

}  // namespace steelyard::gp
