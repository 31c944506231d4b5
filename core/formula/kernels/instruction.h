// One operation on a tile of rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/formula/graph/curve.h"
#include "core/formula/graph/operations.h"
#include "core/formula/graph/routine.h"
#include "core/formula/kernels/piecewise_series.h"

namespace steelyard {

inline constexpr size_t kTileRows = 512;
// The widest vector. A tile is read and written up to the next multiple of this.
inline constexpr size_t kLanes = 8;

// What instructions work on.
struct TileState {
  double** rows = nullptr;
  const double* scalars = nullptr;
  const Series* series = nullptr;
  double* totals = nullptr;
  const PiecewiseSeries* piecewise = nullptr;
};

// Machine code that does the work of several instructions. `count` is a multiple of kLanes.
using Loop = void (*)(const TileState& state, size_t count);

struct Operand {
  // A slot of rows, or of the scalars.
  uint32_t slot = 0;
  bool by_row = true;
  // A scalar's value, if it is the same at every point.
  std::optional<double> constant = std::nullopt;
};

struct Instruction {
  Op op = Op::kSum;
  // A slot of rows, or a place among the totals.
  uint32_t result = 0;
  absl::InlinedVector<Operand, 3> operands = {};
  // As in the node.
  uint32_t index = 0;
  const Curve* curve = nullptr;
  std::shared_ptr<const Routine> routine = nullptr;
  // (output of the routine, slot) for each of its derivatives that is read.
  std::vector<std::pair<uint32_t, uint32_t>> derivatives = {};
  // Which of the evaluation's series stands for the curve or routine. A curve that has none fits
  // its own for each tile.
  std::optional<uint32_t> series = std::nullopt;
  // Does nothing if the series is in powers, which a Loop then sums.
  bool unless_in_powers = false;
  // Rounds as the standard library does, however slowly.
  bool exact = false;
  // For Op::kPower and Op::kLog10: gives exact results exactly, at some cost.
  bool precise = false;
  // For Op::kAdjointSum and Op::kTotal: zero times NaN may be NaN, which is quicker.
  bool unmasked = false;
  // For Op::kLoop.
  Loop loop = nullptr;
  // The operands of Op::kBranch are tests, and then the rows that the branch reads. These are the
  // outcome that each test must have, and a spare slot for each of the rows. The operands of
  // Op::kJoin are what the branch leaves for later.
  std::vector<bool> outcomes = {};
  std::vector<uint32_t> spares = {};

  bool writes_result() const { return !IsReduction(op) && op != Op::kBranch && op != Op::kJoin; }
};

// In kernels_simd.cc.
void RunInstructions(std::span<const Instruction> instructions, const TileState& state,
                     size_t count);

}  // namespace steelyard
