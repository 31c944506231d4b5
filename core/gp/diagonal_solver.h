// Independent rows: K = diag(variance).
#pragma once

#include "core/gp/solver.h"

namespace steelyard::gp {

class DiagonalSolver final : public Solver {
 public:
  std::string name() const override { return "diagonal"; }
  size_t bytes() const override { return 0; }
  size_t evaluation_bytes() const override { return 0; }
  double ConditionBytes(size_t /*targets*/, bool /*with_draws*/) const override { return 0; }

  Likelihood LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                           const Execution& execution) const override;
  bool Whiten(const Operands& operands, std::span<double> white,
              const Execution& execution) const override;
  Conditional Condition(const Operands& operands, const Query& query,
                        const Execution& execution) const override;
};

}  // namespace steelyard::gp
