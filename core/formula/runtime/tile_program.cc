#include "core/formula/runtime/tile_program.h"

#include <iterator>
#include <ranges>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "core/formula/jit/loops.h"
#include "core/formula/jit/machine_code.h"
#include "core/formula/runtime/guards.h"

namespace steelyard {
namespace {

// Orders the nodes so that each is computed just before its first use, which keeps few alive.
void AppendNeeds(const Graph& graph, NodeId root, std::vector<bool>& placed,
                 std::vector<NodeId>& order) {
  std::vector<std::pair<NodeId, size_t>> stack = {{root, 0}};
  while (!stack.empty()) {
    const auto [id, next] = stack.back();
    const Node& node = graph[id];
    if (placed[id] || !(node.varies_by_row() || IsReduction(node.op))) {
      stack.pop_back();
    } else if (next < node.arguments.size()) {
      ++stack.back().second;
      stack.emplace_back(node.arguments[next], 0);
    } else {
      placed[id] = true;
      order.push_back(id);
    }
  }
}

// Writes the instructions, and gives each value a slot. A slot is used again once nothing is left
// to read it.
class Assembler {
 public:
  Assembler(const Graph& graph, const ScalarProgram& scalars, const TileProgram::Plan& plan)
      : graph_(graph), scalars_(scalars), plan_(plan), readers_(graph.size()) {
    std::vector<bool> placed(graph.size());
    for (const NodeId leaf : plan.leaves) {
      slot_of_[leaf] = slots_++;
      placed[leaf] = true;
      ++readers_[leaf];
    }
    std::array<std::vector<NodeId>, 2> orders;
    for (size_t pass = 0; pass < orders.size(); ++pass) {
      for (const NodeId result : plan.results[pass]) {
        AppendNeeds(graph, result, placed, orders[pass]);
        ++readers_[result];
      }
    }
    sections_ = SectionsOf(graph, orders, plan.results);
    for (Section& section : std::views::join(sections_)) CountReaders(section);
  }

  std::vector<Instruction> Assemble(size_t pass) {
    std::vector<Instruction> instructions;
    for (const Section& section : sections_[pass]) {
      if (!section.guard.empty()) {
        AppendBranch(section, instructions);
        continue;
      }
      for (const NodeId id : section.nodes) instructions.push_back(InstructionOf(id));
    }
    return instructions;
  }

  uint32_t slot(NodeId id) const { return slot_of_.at(id); }
  size_t slots() const { return slots_; }

 private:
  // A routine's instruction writes its derivatives too, in whichever pass they are read.
  void CountReaders(Section& section) {
    std::erase_if(section.nodes, [&](NodeId id) {
      if (graph_[id].op != Op::kElement) return false;
      slot_of_[id] = slots_++;
      derivatives_[graph_[id].arguments.front()].push_back(id);
      return true;
    });
    for (const NodeId id : section.nodes) {
      for (const NodeId argument : graph_[id].arguments) ++readers_[argument];
    }
    for (const Outcome& outcome : section.guard) ++readers_[outcome.test];
  }

  Operand OperandOf(NodeId id) const {
    if (graph_[id].varies_by_row()) return {slot(id)};
    return {scalars_.slot(id), false, graph_.AsConstant(id)};
  }

  void Release(NodeId id) {
    if (graph_[id].varies_by_row() && --readers_[id] == 0) free_slots_.push_back(slot(id));
  }

  uint32_t TakeSlot() {
    if (free_slots_.empty()) return slots_++;
    const uint32_t taken = free_slots_.back();
    free_slots_.pop_back();
    return taken;
  }

  Instruction InstructionOf(NodeId id) {
    const Node& node = graph_[id];
    Instruction instruction{
        .op = node.op, .index = node.index, .curve = node.curve, .routine = node.routine};
    instruction.precise = IsElementwise(node.op) && node.index != 0;
    for (const NodeId argument : node.arguments)
      instruction.operands.push_back(OperandOf(argument));
    // Other kernels read a row before they write it, so their result may replace an operand.
    if (node.routine != nullptr) {
      instruction.result = TakeSlot();
      for (const NodeId element : derivatives_[id])
        instruction.derivatives.emplace_back(graph_[element].index, slot(element));
    }
    for (const NodeId argument : node.arguments) Release(argument);
    if (node.routine == nullptr)
      instruction.result =
          IsReduction(node.op) ? scalars_.slot(id) - plan_.first_total : TakeSlot();
    slot_of_[id] = instruction.result;
    if (plan_.amend) plan_.amend(node, instruction);
    return instruction;
  }

  void AppendBranch(const Section& section, std::vector<Instruction>& instructions) {
    std::vector<NodeId> written = section.nodes;
    std::set<NodeId> read;
    for (const NodeId id : section.nodes) {
      std::ranges::copy(derivatives_[id], std::back_inserter(written));
      for (const NodeId argument : graph_[id].arguments) {
        if (graph_[argument].varies_by_row()) read.insert(argument);
      }
    }
    for (const NodeId id : written) read.erase(id);

    Instruction branch{.op = Op::kBranch};
    for (const auto& [test, holds] : section.guard) {
      branch.operands.push_back(OperandOf(test));
      branch.outcomes.push_back(holds);
    }
    // What the branch reads keeps its slot to the end, since a packed copy stands in for it.
    for (const NodeId id : read) {
      ++readers_[id];
      branch.operands.push_back(OperandOf(id));
      branch.spares.push_back(TakeSlot());
    }
    instructions.push_back(branch);
    for (const NodeId id : section.nodes) instructions.push_back(InstructionOf(id));

    Instruction& join = instructions.emplace_back(Instruction{.op = Op::kJoin});
    for (const NodeId id : written) {
      if (readers_[id] > 0 && !IsReduction(graph_[id].op)) join.operands.push_back(OperandOf(id));
    }
    for (const NodeId id : read) Release(id);
    for (const Outcome& outcome : section.guard) Release(outcome.test);
    std::ranges::copy(branch.spares, std::back_inserter(free_slots_));
  }

  const Graph& graph_;
  const ScalarProgram& scalars_;
  const TileProgram::Plan& plan_;
  std::array<std::vector<Section>, 2> sections_;
  std::vector<size_t> readers_;
  absl::flat_hash_map<NodeId, uint32_t> slot_of_;
  // The kElement nodes of each routine.
  absl::flat_hash_map<NodeId, std::vector<NodeId>> derivatives_;
  std::vector<uint32_t> free_slots_;
  size_t slots_ = 0;
};

}  // namespace

TileProgram::TileProgram(const Graph& graph, const ScalarProgram& scalars, const Plan& plan)
    : leaves_(plan.leaves.size()) {
  Assembler assembler(graph, scalars, plan);
  for (const Pass pass : {kForward, kBackward}) {
    passes_[pass] = assembler.Assemble(pass);
    for (const NodeId result : plan.results[pass])
      result_slots_[pass].push_back(assembler.slot(result));
  }
  slots_ = assembler.slots();
  passes_[kUnmaskedBackward] = passes_[kBackward];
  for (Instruction& instruction : passes_[kUnmaskedBackward]) instruction.unmasked = true;
  std::vector<uint32_t> results = result_slots_[0];
  for (size_t i = 0; i < plan.results[1].size(); ++i) {
    if (!IsReduction(graph[plan.results[1][i]].op)) results.push_back(result_slots_[1][i]);
  }
  code_ = CompileLoops(passes_, results, plan.streamed, slots_);
}

size_t TileProgram::code_bytes() const { return code_ == nullptr ? 0 : code_->bytes(); }

TileRunner::TileRunner(const TileProgram& program, const double* scalars, const Series* series,
                       size_t spare, const PiecewiseSeries* piecewise)
    : program_(program),
      scalars_(scalars),
      series_(series),
      piecewise_(piecewise),
      scratch_((spare + program.slots_ - program.leaves_) * kStride),
      rows_(program.slots_) {
  for (size_t slot = program.leaves_; slot < program.slots_; ++slot) {
    rows_[slot] = scratch_.data() + (spare + slot - program.leaves_) * kStride;
  }
}

}  // namespace steelyard
