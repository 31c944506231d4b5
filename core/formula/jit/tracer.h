// Records what a run of instructions does to one vector of rows, for the instruction set in use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/formula/jit/trace.h"
#include "core/formula/kernels/instruction.h"

namespace steelyard {

// The doubles in a traced vector. 0 if the instruction set has no machine code.
size_t TracedWidth();

bool IsTraceable(const Instruction& instruction);

struct TracedInstruction {
  const Instruction& instruction;
  // Whether the result is read after the run.
  bool kept;
  // For a curve: the slot that has its values when its series is not in powers.
  uint32_t fallback_slot;
};

Trace TraceOf(std::span<const TracedInstruction> run);

}  // namespace steelyard
