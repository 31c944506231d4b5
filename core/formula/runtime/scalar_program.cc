#include "core/formula/runtime/scalar_program.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/formula/graph/routine.h"

namespace steelyard {

ScalarProgram::Part ScalarProgram::Schedule(const Graph& graph, std::span<const NodeId> roots) {
  const size_t begin = steps_.size();
  for (const NodeId id : graph.Needs(roots)) {
    Node node = graph[id];
    if (node.varies_by_row() || slots_.contains(id)) continue;
    if (node.op == Op::kElement) {
      const uint32_t element = slot(node.arguments.front()) + node.index;
      slots_[id] = element;
      continue;
    }
    const uint32_t result = Reserve(id, node.routine != nullptr ? 1 + node.arguments.size() : 1);
    // A routine's `index` gets a bit for each argument whose derivative may be read.
    for (size_t i = 0; node.routine != nullptr && i < node.arguments.size(); ++i)
      node.index |= graph[node.arguments[i]].varies_by_point() ? 1U << i : 0;
    initial_[result] = node.value;
    if (node.op == Op::kParameter) parameters_.emplace_back(result, node.index);
    if (node.arguments.empty()) continue;

    std::vector<uint32_t>& arguments = node.arguments;
    for (uint32_t& argument : arguments) argument = slot(argument);
    if (IsElementwise(node.op)) {
      steps_.push_back(
          {node.op, result, arguments.front(), arguments[arguments.size() / 2], arguments.back()});
    } else {
      steps_.push_back({node.op, result, static_cast<uint32_t>(variadic_nodes_.size()), 0, 0});
      variadic_nodes_.push_back(std::move(node));
    }
  }
  return {begin, steps_.size()};
}

uint32_t ScalarProgram::Reserve(NodeId id, size_t count) {
  slots_[id] = initial_.size();
  initial_.resize(initial_.size() + count);
  return slots_[id];
}

void ScalarProgram::Start(std::span<const double> point, Values& values) const {
  values.assign(initial_.begin(), initial_.end());
  for (const auto& [slot, element] : parameters_) values[slot] = point[element];
}

void ScalarProgram::Run(Part part, Values& values) const {
  const Operation* const operations = Operations().data();
  double* const v = values.data();
  for (const Step& step : std::span(steps_).subspan(part.begin, part.end - part.begin)) {
    if (IsElementwise(step.op)) {
      v[step.result] =
          operations[static_cast<size_t>(step.op)].value(v[step.a], v[step.b], v[step.c]);
    } else {
      const Node& node = variadic_nodes_[step.a];
      absl::InlinedVector<double, 16> arguments;
      for (const uint32_t slot : node.arguments) arguments.push_back(v[slot]);
      if (node.routine == nullptr) {
        v[step.result] = ValueOf(node, arguments);
        continue;
      }
      Routine::Outputs outputs = {v + step.result};
      for (size_t i = 0; i < arguments.size(); ++i)
        outputs[i + 1] = (node.index >> i) % 2 == 1 ? v + step.result + 1 + i : nullptr;
      node.routine->RunOnce(arguments, outputs);
    }
  }
}

void ScalarProgram::AddDerivatives(Part part, Values& values,
                                   std::span<const Derivative> derivatives, double weight,
                                   std::span<double> gradient) const {
  Run(part, values);
  const auto is_finite = [&](const Derivative& one) { return std::isfinite(values[one.slot]); };
  if (!std::ranges::all_of(derivatives, is_finite)) RunInLongDouble(part, values);
  for (const auto& [element, slot] : derivatives) gradient[element] += weight * values[slot];
}

// Only arithmetic needs the range. The other steps read and write doubles.
void ScalarProgram::RunInLongDouble(Part part, Values& values) const {
  std::vector<long double> extended(values.begin(), values.end());
  for (size_t i = part.begin; i < part.end; ++i) {
    const Step& step = steps_[i];
    Run({i, i + 1}, values);
    long double& result = extended[step.result] = values[step.result];
    if (!IsElementwise(step.op)) continue;
    const auto [a, b, c] = std::array{extended[step.a], extended[step.b], extended[step.c]};
    // clang-format off
    switch (step.op) {
      case Op::kAdd: result = a + b; break;
      case Op::kSubtract: result = a - b; break;
      case Op::kMultiply: result = a * b; break;
      case Op::kDivide: result = a / b; break;
      case Op::kNegate: result = -a; break;
      case Op::kIf: result = a != 0 ? b : c; break;
      case Op::kChain: result = a == 0 || b == 0 ? c : c + a * b; break;
      default: break;
    }
    // clang-format on
    values[step.result] = static_cast<double>(result);
  }
}

std::vector<NodeId> ParametersOf(const Graph& graph, std::span<const NodeId> roots) {
  std::vector<NodeId> nodes = graph.Needs(roots);
  std::erase_if(nodes, [&](NodeId id) { return graph[id].op != Op::kParameter; });
  return nodes;
}

}  // namespace steelyard
