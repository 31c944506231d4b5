#include "core/formula/runtime/row_program.h"

#include <algorithm>

#include "core/formula/transform/gradient.h"

namespace steelyard {

absl::StatusOr<RowProgram> RowProgram::Compile(const Staging& staging, Graph graph,
                                               const Version& version) {
  const std::vector<NodeId>& values = version.outputs;
  const std::vector<NodeId> parameters = ParametersOf(graph, values);
  // The inputs are followed by the gathered members, and then by a seed for each output.
  std::vector<NodeId> supplied;
  supplied.reserve(staging.inputs + staging.gathers.size());
  for (size_t i = 0; i < staging.inputs; ++i) supplied.push_back(graph.Leaf(Op::kInput, i));
  for (const Staging::Gather& gather : staging.gathers) supplied.push_back(gather.leaf);
  for (size_t i = 0; i < values.size(); ++i)
    supplied.push_back(graph.Leaf(Op::kInput, staging.inputs + i));
  const auto inputs = std::span(supplied).first(supplied.size() - values.size());
  std::vector<NodeId> variables(inputs.begin(), inputs.end());
  variables.insert(variables.end(), parameters.begin(), parameters.end());
  ASSIGN_OR_RETURN(
      const std::vector<NodeId> derivatives,
      Differentiate(graph, values, std::span(supplied).last(values.size()), variables));

  RowProgram program;
  ScalarProgram& scalars = program.scalars;
  std::vector<NodeId> checked = values;
  for (const Assumption& assumption : version.assumptions) checked.push_back(assumption.node);
  program.value_part = scalars.Schedule(graph, checked);
  for (const auto& [node, kind] : version.assumptions)
    program.assumed_slots.emplace_back(scalars.slot(node), kind);

  program.first_total = scalars.size();
  std::vector<NodeId> backward(derivatives.begin(), derivatives.begin() + inputs.size());
  for (const NodeId id : graph.Needs(derivatives)) {
    if (!IsReduction(graph[id].op)) continue;
    scalars.Reserve(id, graph[id].op == Op::kTotal ? 1 : graph[id].index);
    backward.push_back(id);
  }
  program.totals = scalars.size() - program.first_total;
  for (size_t i = 0; i < inputs.size() && program.checks_totals(); ++i) {
    const NodeId check = graph.Apply(Op::kTotal, {derivatives[i], Graph::kOne});
    if (std::ranges::count(backward, check) > 0) continue;
    scalars.Reserve(check, 1);
    backward.push_back(check);
    ++program.check_totals;
  }
  program.gradient_part = scalars.Schedule(graph, backward);
  program.closing_part = scalars.Schedule(graph, derivatives);
  for (size_t i = 0; i < parameters.size(); ++i) {
    program.derivatives.push_back(
        {graph[parameters[i]].index, scalars.slot(derivatives[inputs.size() + i])});
  }

  for (const bool gradient : {false, true}) {
    TileProgram::Plan plan{.leaves = staging.stored,
                           .streamed = staging.bytes() < kLikelyCached ? 0 : staging.stored.size(),
                           .results = {values, gradient ? backward : std::vector<NodeId>()},
                           .first_total = program.first_total,
                           .amend = [&](const Node& node, Instruction& instruction) {
                             program.Share(staging, node, gradient, instruction);
                           }};
    plan.leaves.insert(plan.leaves.end(), supplied.begin(), supplied.end());
    program.tiles[gradient ? 1 : 0] = TileProgram(graph, scalars, plan);
  }
  return program;
}

bool RowProgram::AssumptionsHold(const ScalarProgram::Values& values) const {
  return std::ranges::all_of(assumed_slots, [&](const auto& assumed) {
    return Assumption::Holds(assumed.second, values[assumed.first]);
  });
}

void RowProgram::Share(const Staging& staging, const Node& node, bool gradient,
                       Instruction& instruction) {
  const bool is_curve = node.op == Op::kCurve;
  if (!is_curve && (node.op != Op::kRoutine || node.routine->shape() == Routine::Shape::kUnknown))
    return;
  const size_t x =
      std::ranges::find(staging.stored, node.arguments.front()) - staging.stored.begin();
  const auto arguments = std::span(instruction.operands).subspan(1);
  if (x == staging.stored.size() || std::ranges::any_of(arguments, &Operand::by_row) ||
      (!is_curve && !staging.abscissas.contains(node.arguments.front())))
    return;

  std::vector<SharedSeries>& known = is_curve ? curves : routines;
  auto shared = std::ranges::find_if(known, [&](const SharedSeries& other) {
    return other.node.curve == node.curve && other.node.routine == node.routine &&
           other.node.arguments == node.arguments;
  });
  if (shared == known.end()) {
    shared = known.insert(known.end(), {node, FiniteRange({staging.column(x), staging.rows})});
    for (const Operand& argument : arguments) shared->argument_slots.push_back(argument.slot);
  }
  shared->wanted[gradient] |= 1U << node.index;
  for (const auto& [output, slot] : instruction.derivatives)
    shared->wanted[gradient] |= 1U << output;
  instruction.series = shared - known.begin();
}

}  // namespace steelyard
