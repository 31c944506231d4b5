#include "core/gp/linear/linear_solver.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/status.h"

namespace steelyard::gp {

Likelihood SolveAlong(const Timeline& timeline, const Kernel& kernel, const Operands& operands,
                      const Adjoints* adjoints, const Execution& execution) {
  KalmanFilter filter(kernel, timeline, operands);
  const Likelihood likelihood = filter.Forward(adjoints != nullptr, execution);
  if (adjoints == nullptr || likelihood.log_value == -kInfinity) return likelihood;

  Inputs unwanted;
  Inputs& by_input = adjoints->inputs != nullptr ? *adjoints->inputs : unwanted;
  const bool moves = !by_input.coordinates.empty();
  const auto by_amplitude =
      filter.Backward(false, execution, [&](const KalmanFilter::Finished& done) {
        const auto store = [&, rows = done.rows](const double* from, std::span<double> to) {
          if (timeline.padded) {
            for (size_t i = 0; i < rows.size(); ++i) {
              if (rows[i] != Timeline::kPadding) to[rows[i]] = from[i];
            }
          } else {
            for (size_t i = 0; i < rows.size(); ++i) to[rows[i]] = from[i];
          }
        };
        store(done.pass.residuals, adjoints->residuals);
        store(done.pass.variances, adjoints->variances);
        if (!by_input.scales.empty()) store(done.pass.scales, by_input.scales);
        std::array<double, kTileSteps> by_step;
        if (moves) by_step.fill(0);
        PullBackTransitions(kernel, operands.arguments, done.tile.layout, done.steps,
                            done.tile.transitions, done.pass.transitions, adjoints->arguments,
                            moves ? by_step.data() : nullptr);
        const auto onward = std::span(timeline.order).subspan(done.first);
        for (size_t i = 0; moves && i < done.rows.size(); ++i) {
          const size_t next = i + timeline.lanes;
          if (next >= onward.size() || onward[next] == Timeline::kPadding) continue;
          by_input.coordinates[0][onward[i]] -= by_step[i];
          by_input.coordinates[0][onward[next]] += by_step[i];
        }
      });
  for (size_t i = 0; i < by_amplitude.size(); ++i) {
    adjoints->arguments[kernel.products[i / timeline.lanes].amplitude] += by_amplitude[i];
  }
  return likelihood;
}

bool LinearSolver::CanSolve(const Kernel& kernel, size_t dimensions) {
  const auto has_state = [](const Product& product) {
    return product.factors.size() <= kMostFactors && product.states() != 0;
  };
  return dimensions == 1 && !kernel.products.empty() &&
         std::ranges::all_of(kernel.products, has_state) &&
         LayoutOf(kernel).states() <= kMostStates;
}

// Nanoseconds a row, for the value and gradient, as measured with AVX-512.
bool LinearSolver::BeatsDense(const Kernel& kernel, size_t rows) {
  const StateLayout layout = LayoutOf(kernel);
  constexpr size_t kLinearOverhead = 20, kDenseOverhead = 50, kOfAKernelEntry = 3;
  constexpr size_t kCholeskyFlopsEachNanosecond = 100;
  const size_t linear =
      kLinearOverhead + layout.states() * layout.states() * (1 + layout.block_size);
  const size_t dense = kDenseOverhead + kOfAKernelEntry * rows * layout.blocks +
                       rows * rows / kCholeskyFlopsEachNanosecond;
  return linear < dense;
}

LinearSolver::LinearSolver(Kernel kernel, const Inputs& inputs)
    : kernel_(std::move(kernel)),
      fixed_(Timeline(inputs.coordinates[0], std::array{AllRows(inputs.rows)})) {}

LinearSolver::LinearSolver(Kernel kernel, std::vector<uint32_t> hint)
    : kernel_(std::move(kernel)), hint_(std::move(hint)) {}

std::string LinearSolver::name() const {
  const size_t states = LayoutOf(kernel_).states();
  return Cat("linear time, ", states, states == 1 ? " state" : " states");
}

size_t LinearSolver::bytes() const {
  return hint().size() * sizeof(uint32_t) + (fixed_ ? fixed_->steps.size() * sizeof(double) : 0);
}

size_t LinearSolver::evaluation_bytes() const {
  return KalmanFilter::WorkSize(LayoutOf(kernel_), hint().size()) * sizeof(double) +
         hint_.size() * Timeline::kRowBytes;
}

Likelihood LinearSolver::LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                                       const Execution& execution) const {
  if (adjoints != nullptr) adjoints->StartSums();
  if (fixed_) return SolveAlong(*fixed_, kernel_, operands, adjoints, execution);
  const Timeline sorted(operands.inputs.coordinates[0], {&hint_, 1});
  return SolveAlong(sorted, kernel_, operands, adjoints, execution);
}

bool LinearSolver::Whiten(const Operands& operands, std::span<double> white,
                          const Execution& execution) const {
  const auto whiten = [&](const Timeline& timeline) {
    KalmanFilter filter(kernel_, timeline, operands);
    return filter.Forward(false, execution, white).log_value != -kInfinity;
  };
  return fixed_ ? whiten(*fixed_) : whiten({operands.inputs.coordinates[0], {&hint_, 1}});
}

}  // namespace steelyard::gp
