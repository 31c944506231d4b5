#include <algorithm>
#include <limits>
#include <utility>

#include "core/gp/dense/cholesky.h"
#include "core/gp/groups/grouped_solver.h"
#include "core/gp/linear/linear_solver.h"

namespace steelyard::gp {
namespace {

class LinearGroups final : public GroupedSolver {
 public:
  LinearGroups(const Kernel& kernel, Groups groups, const Inputs* inputs)
      : GroupedSolver(kernel, std::move(groups),
                      LayoutOf(kernel).states() <= kMostStatesAbreast
                          ? std::numeric_limits<size_t>::max()
                          : 0) {
    for (size_t batch = 0; inputs != nullptr && batch < batches().size(); ++batch) {
      timelines_.push_back(Sort(batch, *inputs));
    }
  }

  std::string name() const override { return WithoutData().name() + DescribeGroups(); }

  size_t bytes() const override {
    size_t bytes = GroupBytes();
    for (const Timeline& timeline : timelines_) {
      bytes += timeline.order.size() * sizeof(uint32_t) + timeline.steps.size() * sizeof(double);
    }
    return bytes;
  }

  size_t evaluation_bytes() const override {
    size_t most = 0;
    for (size_t batch = 0; batch < batches().size(); ++batch) {
      const size_t places = batches()[batch].front().size() * LanesOf(batch);
      most = std::max(most, KalmanFilter::WorkSize(LayoutOf(kernel()), places, LanesOf(batch)));
    }
    return most * sizeof(double) + (timelines_.empty() ? rows() * Timeline::kRowBytes : 0);
  }

  double ConditionBytes(size_t targets, bool with_draws) const override {
    return WithoutData().ConditionBytes(largest() + targets, with_draws);
  }

 private:
  LinearSolver WithoutData() const { return {kernel(), std::vector<uint32_t>()}; }

  size_t LanesOf(size_t batch) const { return batches()[batch].size() > 1 ? StripWidth() : 1; }

  Timeline Sort(size_t batch, const Inputs& inputs) const {
    return {inputs.coordinates[0], batches()[batch], LanesOf(batch)};
  }

  Likelihood Solve(size_t batch, const Operands& operands, const Adjoints* adjoints,
                   const Execution& execution) const override {
    if (timelines_.empty()) {
      return SolveAlong(Sort(batch, operands.inputs), kernel(), operands, adjoints, execution);
    }
    return SolveAlong(timelines_[batch], kernel(), operands, adjoints, execution);
  }

  std::shared_ptr<const Solver> SolverOfGroup(size_t /*batch*/,
                                              const Inputs& inputs) const override {
    return std::make_shared<LinearSolver>(kernel(), AllRows(inputs.rows));
  }

  bool is_parallel_over_batches() const override { return true; }

  // One for each batch, unless the inputs change.
  std::vector<Timeline> timelines_;
};

}  // namespace

std::unique_ptr<Solver> MakeLinearGroups(const Kernel& kernel, Groups groups,
                                         const Inputs* inputs) {
  return std::make_unique<LinearGroups>(kernel, std::move(groups), inputs);
}

}  // namespace steelyard::gp
