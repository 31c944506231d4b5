// Replaces each run of instructions that can be traced by one loop of machine code, in which
// values pass from one operation to the next in registers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/formula/kernels/instruction.h"

namespace steelyard {

class MachineCode;

// The first pass is followed by any one of the others, and then the slots in `results` are read.
// Slots below `streamed` are prefetched. `slots` is how many there are, and may grow.
// Returns the code, which must outlive the instructions, or null if nothing was replaced.
std::shared_ptr<const MachineCode> CompileLoops(std::span<std::vector<Instruction>> passes,
                                                std::span<const uint32_t> results, size_t streamed,
                                                size_t& slots);

}  // namespace steelyard
