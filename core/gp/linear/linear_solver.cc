#include "core/gp/linear/linear_solver.h"

#include <algorithm>
#include <utility>

#include "core/base/status.h"

namespace steelyard::gp {

bool LinearSolver::CanSolve(const Kernel& kernel, const Inputs& inputs) {
  const auto has_state = [](const Product& product) {
    return product.factors.size() <= kMostFactors && product.states() != 0;
  };
  return inputs.coordinates.size() == 1 && !kernel.products.empty() &&
         std::ranges::all_of(kernel.products, has_state) &&
         LayoutOf(kernel).states() <= kMostStates;
}

// Nanoseconds a row, for the value and gradient, as measured with AVX-512.
bool LinearSolver::BeatsDense(const Kernel& kernel, size_t rows) {
  const StateLayout layout = LayoutOf(kernel);
  const size_t linear = 20 + layout.states() * layout.states() * (1 + layout.block_size);
  const size_t dense = 50 + 3 * rows * layout.blocks + rows * rows / 100;
  return linear < dense;
}

LinearSolver::LinearSolver(Kernel kernel, Inputs inputs)
    : kernel_(std::move(kernel)), inputs_(std::move(inputs.coordinates[0])), timeline_(inputs_) {}

std::string LinearSolver::name() const {
  const size_t states = LayoutOf(kernel_).states();
  return Cat("linear time, ", states, states == 1 ? " state" : " states");
}

size_t LinearSolver::bytes() const {
  return inputs_.size() * (2 * sizeof(double) + sizeof(uint32_t));
}

size_t LinearSolver::evaluation_bytes() const {
  return Sweep::WorkSize(LayoutOf(kernel_), inputs_.size()) * sizeof(double);
}

Likelihood LinearSolver::LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                                       const Execution& execution) const {
  Sweep sweep(kernel_, timeline_, operands);
  const Likelihood likelihood = sweep.Forward(adjoints != nullptr, execution);
  if (adjoints == nullptr || likelihood.log_value == -kInfinity) return likelihood;

  std::ranges::fill(adjoints->arguments, 0.0);
  const auto by_amplitude = sweep.Backward(false, execution, [&](const Sweep::Finished& done) {
    for (size_t i = 0; i < done.rows.size(); ++i) {
      adjoints->residuals[done.rows[i]] = done.pass.residuals[i];
      adjoints->variances[done.rows[i]] = done.pass.variances[i];
    }
    PullBackTransitions(kernel_, operands.arguments, done.tile.layout, done.steps,
                        done.tile.transitions, done.pass.transitions, adjoints->arguments);
  });
  for (size_t block = 0; block < by_amplitude.size(); ++block) {
    adjoints->arguments[kernel_.products[block].amplitude] += by_amplitude[block];
  }
  return likelihood;
}

bool LinearSolver::Whiten(const Operands& operands, std::span<double> white,
                          const Execution& execution) const {
  return Sweep(kernel_, timeline_, operands).Forward(false, execution, white).log_value !=
         -kInfinity;
}

}  // namespace steelyard::gp
