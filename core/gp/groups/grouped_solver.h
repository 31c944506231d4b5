// Rows in independent groups: K is block diagonal. Groups of about one size are put in batches,
// which are solved abreast, a group in each lane of the machine's vectors.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/gp/solver.h"

namespace steelyard::gp {

// The rows of each group. None is empty.
using Groups = std::vector<std::vector<uint32_t>>;

// For a kernel that LinearSolver can solve. `inputs` is null if their coordinates change from one
// evaluation to the next. Each group should then list its rows as LinearSolver's hint does.
std::unique_ptr<Solver> MakeLinearGroups(const Kernel& kernel, Groups groups, const Inputs* inputs);

// For any kernel. `make_solver` gives the solver of each group that is not solved abreast. Groups
// can be only if K has no fixed matrices.
using GroupSolverMaker = absl::FunctionRef<std::unique_ptr<Solver>(std::span<const uint32_t> rows)>;
std::unique_ptr<Solver> MakeDenseGroups(Kernel kernel, Groups groups, bool abreast,
                                        GroupSolverMaker make_solver);

// What the two have in common.
class GroupedSolver : public Solver {
 public:
  Likelihood LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                           const Execution& execution) const final;
  bool Whiten(const Operands& operands, std::span<double> white,
              const Execution& execution) const final;
  Conditional Condition(const Operands& operands, const Query& query,
                        const Execution& execution) const final;

 protected:
  // Consecutive groups, of which the first is the largest. Several are solved abreast.
  using Batch = std::span<const std::vector<uint32_t>>;

  // A copy of some rows' operands.
  struct Part {
    Part(const Operands& whole, std::span<const uint32_t> rows);
    Operands operands() const { return {arguments, residuals, variances, inputs, log_det}; }

    std::span<const double> arguments;
    std::vector<double> residuals;
    std::vector<double> variances;
    Inputs inputs;
    bool log_det;
  };

  GroupedSolver(Kernel kernel, Groups groups, size_t most_rows_abreast);

  const Kernel& kernel() const { return kernel_; }
  const std::vector<Batch>& batches() const { return batches_; }
  size_t rows() const { return rows_; }
  size_t largest() const { return groups_.front().size(); }
  size_t GroupBytes() const;
  // As in ", in 20 groups".
  std::string DescribeGroups() const;

 private:
  // Reads and writes the batch's rows alone, and adds to what Adjoints::StartSums clears.
  virtual Likelihood Solve(size_t batch, const Operands& operands, const Adjoints* adjoints,
                           const Execution& execution) const = 0;
  // For one group of the batch, or for a group without data if `inputs` has no rows.
  virtual std::shared_ptr<const Solver> SolverOfGroup(size_t batch, const Inputs& inputs) const = 0;
  // Whether each thread may have the memory of a batch.
  virtual bool is_parallel_over_batches() const = 0;

  struct Place {
    uint32_t batch;
    uint32_t lane;
  };

  Kernel kernel_;
  // The largest first.
  Groups groups_;
  std::vector<Batch> batches_;
  // For each group, in the caller's order.
  std::vector<Place> places_;
  size_t rows_ = 0;
};

}  // namespace steelyard::gp
