// Runs the nodes that vary by row, over a tile of rows small enough for all that is live to stay in
// the L1 cache.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/base/buffer.h"
#include "core/formula/graph/graph.h"
#include "core/formula/kernels/instruction.h"
#include "core/formula/runtime/scalar_program.h"

namespace steelyard {

class MachineCode;

// Enough rows to pay for the help of a thread.
inline constexpr size_t kRowsOfATask = 16 * kTileRows;

// Calls body(first, count) for each tile of [begin, end), as long as it returns true. Returns
// whether it always did.
template <typename Body>
bool ForEachTile(size_t begin, size_t end, Body body) {
  for (size_t first = begin; first < end; first += kTileRows) {
    if (!body(first, std::min(kTileRows, end - first))) return false;
  }
  return true;
}

class TileProgram {
 public:
  // The masked backward pass takes zero times NaN for zero. The unmasked one is quicker.
  enum Pass : uint8_t { kForward, kBackward, kUnmaskedBackward };

  struct Plan {
    // Nodes whose rows the caller points to. They take the first slots, in order.
    std::vector<NodeId> leaves = {};
    // How many of the first leaves are columns too long for the cache.
    size_t streamed = 0;
    // What each of two passes computes. All of it can be read until the next tile.
    std::array<std::vector<NodeId>, 2> results = {};
    // The scalar program's slot of the first total.
    uint32_t first_total = 0;
    // Called for each instruction, which it may amend.
    std::function<void(const Node&, Instruction&)> amend = {};
  };

  TileProgram() = default;
  TileProgram(const Graph& graph, const ScalarProgram& scalars, const Plan& plan);

  size_t code_bytes() const;
  bool skips_branches() const {
    return std::ranges::count(passes_[kForward], Op::kBranch, &Instruction::op) > 0;
  }

 private:
  friend class TileRunner;

  std::array<std::vector<Instruction>, 3> passes_;
  std::array<std::vector<uint32_t>, 2> result_slots_;
  size_t leaves_ = 0;
  size_t slots_ = 0;
  std::shared_ptr<const MachineCode> code_;
};

// One thread's memory for running a TileProgram, which must outlive it.
class TileRunner {
 public:
  // `spare` is how many tiles of memory the caller wants for itself.
  TileRunner(const TileProgram& program, const double* scalars, const Series* series, size_t spare,
             const PiecewiseSeries* piecewise = nullptr);

  double* spare(size_t index) const { return scratch_.data() + index * kStride; }
  // Instructions never write to a leaf.
  void SetLeaf(size_t leaf, const double* rows) { rows_[leaf] = const_cast<double*>(rows); }

  // Adds to `totals`, if the pass has any.
  void Run(TileProgram::Pass pass, size_t count, double* totals = nullptr) {
    RunInstructions(program_.passes_[pass], {rows_.data(), scalars_, series_, totals, piecewise_},
                    count);
  }
  const double* result(TileProgram::Pass pass, size_t index) const {
    return rows_[program_.result_slots_[pass][index]];
  }

 private:
  // Tiles exactly 4 kB apart would make loads wait for unrelated stores.
  static constexpr size_t kStride = kTileRows + 3 * kLanes;

  const TileProgram& program_;
  const double* scalars_;
  const Series* series_;
  const PiecewiseSeries* piecewise_;
  Scratch scratch_;
  absl::InlinedVector<double*, 48> rows_;
};

}  // namespace steelyard
