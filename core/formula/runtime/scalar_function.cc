#include "core/formula/runtime/scalar_function.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/formula/transform/gradient.h"

namespace steelyard {

ScalarFunction::ScalarFunction(const Graph& graph, std::span<const NodeId> outputs)
    : forward_(program_.Schedule(graph, outputs)) {
  for (const NodeId output : outputs) outputs_.push_back(program_.slot(output));
}

absl::StatusOr<ScalarFunction> ScalarFunction::WithGradient(Graph graph,
                                                            std::span<const NodeId> outputs) {
  ScalarFunction function(graph, outputs);
  const std::vector<NodeId> parameters = ParametersOf(graph, outputs);
  function.first_seed_ = function.program_.size();
  std::vector<NodeId> seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A seed is like a parameter, at an index that no point has.
    seeds.push_back(graph.Leaf(Op::kParameter, std::numeric_limits<uint32_t>::max() - i));
    function.program_.Reserve(seeds.back(), 1);
  }
  ASSIGN_OR_RETURN(const std::vector<NodeId> derivatives,
                   Differentiate(graph, outputs, seeds, parameters));
  function.backward_ = function.program_.Schedule(graph, derivatives);
  for (size_t i = 0; i < parameters.size(); ++i) {
    function.derivatives_.emplace_back(graph[parameters[i]].index,
                                       function.program_.slot(derivatives[i]));
  }
  return function;
}

ScalarProgram::Values ScalarFunction::Evaluate(std::span<const double> point,
                                               std::span<double> outputs) const {
  ScalarProgram::Values state;
  program_.Start(point, state);
  program_.Run(forward_, state);
  for (size_t i = 0; i < outputs_.size(); ++i) outputs[i] = state[outputs_[i]];
  return state;
}

void ScalarFunction::AddGradient(ScalarProgram::Values& state, std::span<const double> seeds,
                                 std::span<double> gradient) const {
  std::ranges::copy(seeds, state.begin() + first_seed_);
  program_.AddDerivatives(backward_, state, derivatives_, 1, gradient);
}

double ScalarFunction::Evaluate(std::span<const double> point, double weight,
                                std::span<double> gradient) const {
  double value = 0;
  ScalarProgram::Values state = Evaluate(point, {&value, 1});
  if (!gradient.empty() && std::isfinite(value)) AddGradient(state, {&weight, 1}, gradient);
  return value;
}

}  // namespace steelyard
