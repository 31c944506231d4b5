#include <algorithm>
#include <utility>

#include "core/gp/dense/dense_solver.h"
#include "core/gp/groups/abreast.h"
#include "core/gp/groups/grouped_solver.h"
#include "core/gp/normal.h"

namespace steelyard::gp {
namespace {

// A group of more rows takes over half a megabyte, and shares out its own work among the threads.
constexpr size_t kMostRowsOfALightGroup = 256;

class DenseGroups final : public GroupedSolver {
 public:
  DenseGroups(Kernel kernel, Groups groups, bool abreast, GroupSolverMaker make_solver)
      : GroupedSolver(std::move(kernel), std::move(groups), abreast ? kMostRowsAbreast : 0) {
    for (const Batch& batch : batches()) {
      Work& work = work_.emplace_back();
      if (batch.size() == 1) {
        work = {batch.front(), {}, make_solver(batch.front())};
        continue;
      }
      for (size_t place = 0; place < batch.front().size() * StripWidth(); ++place) {
        const size_t lane = place % StripWidth();
        const bool is_real = lane < batch.size() && place / StripWidth() < batch[lane].size();
        work.rows.push_back(is_real ? batch[lane][place / StripWidth()] : batch.front().front());
        work.is_padding.push_back(!is_real);
      }
      if (std::ranges::count(work.is_padding, true) == 0) work.is_padding.clear();
    }
  }

  std::string name() const override {
    const Solver* first = work_.front().solver.get();
    return (first != nullptr ? first->name() : DenseSolver(kernel(), 0, 0).name()) +
           DescribeGroups();
  }

  size_t bytes() const override {
    size_t bytes = GroupBytes();
    for (const Work& work : work_) {
      bytes += sizeof(Work) + work.rows.size() * sizeof(uint32_t);
      if (work.solver != nullptr) bytes += sizeof(DenseSolver) + work.solver->bytes();
    }
    return bytes;
  }

  size_t evaluation_bytes() const override {
    size_t most = TriangleSize(kMostRowsAbreast) * StripWidth() * sizeof(double);
    for (const Work& work : work_) {
      if (work.solver != nullptr) most = std::max(most, work.solver->evaluation_bytes());
    }
    return most;
  }

  double ConditionBytes(size_t targets, bool with_draws) const override {
    return DenseSolver(kernel(), largest(), 0).ConditionBytes(targets, with_draws);
  }

 private:
  // Of a batch.
  struct Work {
    // The caller's row at each place. Groups that are abreast take turns.
    std::vector<uint32_t> rows;
    // Empty if no place is.
    std::vector<bool> is_padding;
    // Null if the groups are abreast.
    std::shared_ptr<const Solver> solver;
  };

  // A scale of 0 makes a place independent of the rest.
  static void Neutralize(const std::vector<bool>& is_padding, Part& part) {
    part.inputs.scales.resize(is_padding.size(), 1);
    for (size_t place = 0; place < is_padding.size(); ++place) {
      if (!is_padding[place]) continue;
      part.residuals[place] = part.inputs.scales[place] = 0;
      part.variances[place] = kNeutralVariance;
    }
  }

  Likelihood Solve(size_t batch, const Operands& operands, const Adjoints* adjoints,
                   const Execution& execution) const override {
    const Work& work = work_[batch];
    Part part(operands, work.rows);
    if (!work.is_padding.empty()) Neutralize(work.is_padding, part);
    const auto solve = [&](const Adjoints* own) {
      Likelihood likelihood = work.solver != nullptr
                                  ? work.solver->LogLikelihood(part.operands(), own, execution)
                                  : SolveAbreast(kernel(), part.operands(), own);
      if (size_t& row = likelihood.singular_row; row != Likelihood::kNoRow) row = work.rows[row];
      return likelihood;
    };
    if (adjoints == nullptr) return solve(nullptr);

    std::vector<double> by_argument(operands.arguments.size());
    Inputs by_input = adjoints->inputs != nullptr ? adjoints->inputs->Select(work.rows) : Inputs();
    const Adjoints own{by_argument, part.residuals, part.variances, &by_input, adjoints->all};
    const Likelihood likelihood = solve(&own);
    for (size_t i = 0; i < by_argument.size(); ++i) adjoints->arguments[i] += by_argument[i];
    const auto scatter = [&](std::span<const double> from, std::span<double> to) {
      for (size_t place = 0; place < from.size(); ++place) {
        if (work.is_padding.empty() || !work.is_padding[place]) to[work.rows[place]] = from[place];
      }
    };
    scatter(part.residuals, adjoints->residuals);
    scatter(part.variances, adjoints->variances);
    if (adjoints->inputs == nullptr) return likelihood;
    scatter(by_input.scales, adjoints->inputs->scales);
    for (size_t d = 0; d < by_input.coordinates.size(); ++d) {
      scatter(by_input.coordinates[d], adjoints->inputs->coordinates[d]);
    }
    return likelihood;
  }

  std::shared_ptr<const Solver> SolverOfGroup(size_t batch, const Inputs& inputs) const override {
    if (inputs.rows > 0 && work_[batch].solver != nullptr) return work_[batch].solver;
    return std::make_shared<DenseSolver>(kernel(), inputs.rows, inputs.coordinates.size());
  }

  bool is_parallel_over_batches() const override { return largest() <= kMostRowsOfALightGroup; }

  std::vector<Work> work_;
};

}  // namespace

std::unique_ptr<Solver> MakeDenseGroups(Kernel kernel, Groups groups, bool abreast,
                                        GroupSolverMaker make_solver) {
  return std::make_unique<DenseGroups>(std::move(kernel), std::move(groups), abreast, make_solver);
}

}  // namespace steelyard::gp
