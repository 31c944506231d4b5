#include "core/formula/runtime/tile_program.h"

#include "absl/container/flat_hash_map.h"
#include "core/formula/jit/loops.h"
#include "core/formula/jit/machine_code.h"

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

}  // namespace

TileProgram::TileProgram(const Graph& graph, const ScalarProgram& scalars, const Plan& plan)
    : leaves_(plan.leaves.size()), slots_(leaves_) {
  absl::flat_hash_map<NodeId, uint32_t> slot_of;
  std::vector<bool> placed(graph.size());
  // A slot is used again once nothing is left to read it.
  std::vector<size_t> readers(graph.size());
  for (size_t i = 0; i < leaves_; ++i) {
    slot_of[plan.leaves[i]] = i;
    placed[plan.leaves[i]] = true;
    ++readers[plan.leaves[i]];
  }
  std::array<std::vector<NodeId>, 2> orders;
  for (size_t pass = 0; pass < orders.size(); ++pass) {
    for (const NodeId result : plan.results[pass]) {
      AppendNeeds(graph, result, placed, orders[pass]);
      ++readers[result];
    }
    for (const NodeId id : orders[pass]) {
      for (const NodeId argument : graph[id].arguments) ++readers[argument];
    }
  }

  // A routine's instruction writes its derivatives too, in whichever pass they are read.
  absl::flat_hash_map<NodeId, std::vector<std::pair<uint32_t, uint32_t>>> derivatives;
  for (std::vector<NodeId>& order : orders) {
    std::erase_if(order, [&](NodeId id) {
      if (graph[id].op != Op::kElement) return false;
      slot_of[id] = slots_++;
      derivatives[graph[id].arguments.front()].emplace_back(graph[id].index, slot_of[id]);
      return true;
    });
  }

  std::vector<uint32_t> free_slots;
  for (size_t pass = 0; pass < orders.size(); ++pass) {
    for (const NodeId id : orders[pass]) {
      const Node& node = graph[id];
      Instruction instruction{
          .op = node.op, .index = node.index, .curve = node.curve, .routine = node.routine};
      instruction.precise = IsElementwise(node.op) && node.index != 0;
      if (node.routine != nullptr) instruction.derivatives = derivatives[id];
      for (const NodeId argument : node.arguments) {
        if (graph[argument].varies_by_row()) {
          instruction.operands.push_back({slot_of.at(argument)});
          // Every kernel reads a row before it writes it, so a result may replace an operand.
          if (--readers[argument] == 0) free_slots.push_back(slot_of.at(argument));
        } else {
          instruction.operands.push_back(
              {scalars.slot(argument), false, graph.AsConstant(argument)});
        }
      }
      if (IsReduction(node.op)) {
        instruction.result = scalars.slot(id) - plan.first_total;
      } else {
        // A routine may read a row after it has written another.
        if (free_slots.empty() || node.routine != nullptr) free_slots.push_back(slots_++);
        instruction.result = free_slots.back();
        free_slots.pop_back();
      }
      slot_of[id] = instruction.result;
      if (plan.amend) plan.amend(node, instruction);
      passes_[pass].push_back(std::move(instruction));
    }
    for (const NodeId result : plan.results[pass])
      result_slots_[pass].push_back(slot_of.at(result));
  }
  passes_[kHastyBackward] = passes_[kBackward];
  for (Instruction& instruction : passes_[kHastyBackward]) instruction.hasty = true;
  std::vector<uint32_t> results = result_slots_[0];
  for (size_t i = 0; i < plan.results[1].size(); ++i) {
    if (!IsReduction(graph[plan.results[1][i]].op)) results.push_back(result_slots_[1][i]);
  }
  code_ = CompileLoops(passes_, results, plan.streamed, slots_);
}

size_t TileProgram::code_bytes() const { return code_ == nullptr ? 0 : code_->bytes(); }

TileRunner::TileRunner(const TileProgram& program, const double* scalars, const Series* series,
                       size_t spare)
    : program_(program),
      scalars_(scalars),
      series_(series),
      scratch_((spare + program.slots_ - program.leaves_) * kStride),
      rows_(program.slots_) {
  for (size_t slot = program.leaves_; slot < program.slots_; ++slot) {
    rows_[slot] = scratch_.data() + (spare + slot - program.leaves_) * kStride;
  }
}

}  // namespace steelyard
