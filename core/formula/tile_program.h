// Runs the nodes that vary by row, one operation at a time over a tile of rows small enough
// for all that is live to stay in the L1 cache.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/base/buffer.h"
#include "core/formula/curve.h"
#include "core/formula/graph.h"
#include "core/formula/scalar_program.h"

namespace steelyard {

inline constexpr size_t kTileRows = 512;
// The widest vector. A tile is read and written up to the next multiple of this.
inline constexpr size_t kLanes = 8;

// The vector instructions in use.
std::string SimdTargetName();

struct Operand {
  enum class Kind : uint8_t { kRows, kScalar, kOne };
  Kind kind = Kind::kRows;
  uint32_t slot = 0;
};

struct Instruction {
  Op op = Op::kSum;
  // A slot of rows, or a place among the totals.
  uint32_t result = 0;
  absl::InlinedVector<Operand, 7> operands = {};
  // As in the node.
  uint32_t index = 0;
  const Curve* curve = nullptr;
  // Which of the evaluation's series stands for the curve. If none, each tile fits its own.
  std::optional<uint32_t> series = std::nullopt;
  // Rounds as the standard library does, however slowly.
  bool exact = false;
};

// Rows of the stored columns that the next tile will read.
struct Upcoming {
  const double* first = nullptr;
  size_t rows = 0;
  size_t columns = 0;
  size_t stride = 0;
};

// What instructions work on.
struct TileState {
  double** rows = nullptr;
  const double* scalars = nullptr;
  const Series* series = nullptr;
  double* totals = nullptr;
  Upcoming upcoming = {};
};

// In kernels_simd.cc.
void RunInstructions(std::span<const Instruction> instructions, const TileState& state,
                     size_t count);

class TileProgram {
 public:
  struct Plan {
    // Nodes whose rows the caller points to. They take the first slots, in order.
    std::vector<NodeId> leaves = {};
    // What each of two passes computes. All of it can be read until the next tile.
    std::array<std::vector<NodeId>, 2> results = {};
    // Total number i is in this slot, plus i, of the scalar program.
    uint32_t first_total = 0;
    // Called for each instruction, which it may amend.
    std::function<void(const Node&, Instruction&)> amend = {};
  };

  TileProgram() = default;
  TileProgram(const Graph& graph, const ScalarProgram& scalars, const Plan& plan);

 private:
  friend class TileRunner;

  std::array<std::vector<Instruction>, 2> passes_;
  std::array<std::vector<uint32_t>, 2> result_slots_;
  size_t leaves_ = 0;
  size_t slots_ = 0;
};

// One thread's memory for running a TileProgram, which must outlive it.
class TileRunner {
 public:
  // `spare` is how many tiles of memory the caller wants for itself.
  TileRunner(const TileProgram& program, const double* scalars, const Series* series, size_t spare);

  double* spare(size_t index) const { return scratch_.data() + index * kStride; }
  // Instructions never write to a leaf.
  void SetLeaf(size_t leaf, const double* rows) { rows_[leaf] = const_cast<double*>(rows); }

  // Adds to `totals`, if the pass has any.
  void Run(size_t pass, size_t count, double* totals = nullptr, const Upcoming& upcoming = {}) {
    RunInstructions(program_.passes_[pass], {rows_.data(), scalars_, series_, totals, upcoming},
                    count);
  }
  const double* result(size_t pass, size_t index) const {
    return rows_[program_.result_slots_[pass][index]];
  }

 private:
  // Tiles exactly 4 kB apart would make loads wait for unrelated stores.
  static constexpr size_t kStride = kTileRows + 3 * kLanes;

  const TileProgram& program_;
  const double* scalars_;
  const Series* series_;
  Scratch scratch_;
  absl::InlinedVector<double*, 48> rows_;
};

}  // namespace steelyard
