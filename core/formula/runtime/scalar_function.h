// Formulas of parameters alone, ready to run. Immutable and thread-safe.
#pragma once

#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/formula/graph/graph.h"
#include "core/formula/runtime/scalar_program.h"

namespace steelyard {

class ScalarFunction {
 public:
  ScalarFunction() = default;
  // No output may vary by row. Without a gradient:
  ScalarFunction(const Graph& graph, std::span<const NodeId> outputs);
  static absl::StatusOr<ScalarFunction> WithGradient(Graph graph, std::span<const NodeId> outputs);

  // Sets `outputs`, and returns the state that AddGradient goes on from.
  ScalarProgram::Values Evaluate(std::span<const double> point, std::span<double> outputs) const;

  // Adds the gradient of the sum of seeds[i] * outputs[i].
  void AddGradient(ScalarProgram::Values& state, std::span<const double> seeds,
                   std::span<double> gradient) const;

  // For a function with one output: returns it, and adds `weight` times its gradient unless
  // `gradient` is empty or the output is not finite.
  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient) const;

 private:
  ScalarProgram program_;
  ScalarProgram::Part forward_;
  ScalarProgram::Part backward_;
  std::vector<uint32_t> outputs_;
  uint32_t first_seed_ = 0;
  std::vector<ScalarProgram::Derivative> derivatives_;
};

}  // namespace steelyard
