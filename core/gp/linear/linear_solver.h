// Kernels with a finite state, along one input, in time and memory proportional to the rows.
// The inputs may be unsorted or repeated.
#pragma once

#include <optional>
#include <vector>

#include "core/gp/linear/kalman_filter.h"
#include "core/gp/solver.h"

namespace steelyard::gp {

// Solver::LogLikelihood, for rows that are in order already. It reads and writes those
// rows alone, and adds to the adjoints that Adjoints::StartSums clears.
Likelihood SolveAlong(const Timeline& timeline, const Kernel& kernel, const Operands& operands,
                      const Adjoints* adjoints, const Execution& execution);

class LinearSolver final : public Solver {
 public:
  static bool CanSolve(const Kernel& kernel, size_t dimensions);
  // False for so few rows, or so large a state, that a dense factorisation is quicker.
  static bool BeatsDense(const Kernel& kernel, size_t rows);

  // For inputs whose coordinates never change.
  LinearSolver(Kernel kernel, const Inputs& inputs);
  // For inputs that each evaluation sorts again. `hint` lists the rows in an order that will have
  // few runs.
  LinearSolver(Kernel kernel, std::vector<uint32_t> hint);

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
  std::span<const uint32_t> hint() const { return fixed_ ? fixed_->order : hint_; }

  Kernel kernel_;
  // One of these.
  std::optional<Timeline> fixed_;
  std::vector<uint32_t> hint_;
};

}  // namespace steelyard::gp
