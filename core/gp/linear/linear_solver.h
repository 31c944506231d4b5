// Kernels with a finite state, along one input, in time and memory proportional to the rows.
// The inputs may be unsorted or repeated.
#pragma once

#include <vector>

#include "core/gp/linear/sweep.h"
#include "core/gp/solver.h"

namespace steelyard::gp {

class LinearSolver final : public Solver {
 public:
  static bool CanSolve(const Kernel& kernel, const Inputs& inputs);
  // False for so few rows, or so large a state, that a dense factorisation is quicker.
  static bool BeatsDense(const Kernel& kernel, size_t rows);

  LinearSolver(Kernel kernel, Inputs inputs);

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
  Kernel kernel_;
  std::vector<double> inputs_;
  Timeline timeline_;
};

}  // namespace steelyard::gp
