// Turns traces into x86-64 loops over the rows of a tile, through Xbyak.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "core/formula/jit/trace.h"
#include "core/formula/kernels/instruction.h"

namespace steelyard {

class MachineCode {
 public:
  // Whether this is x86-64, and the system lets a program run code that it wrote.
  static bool IsPossible();

  // `width` is 4 for AVX2, or 8 for AVX-512. Slots below `streamed` are prefetched.
  MachineCode(std::span<const Trace> traces, size_t width, size_t streamed);
  ~MachineCode();

  // For each trace.
  Loop loop(size_t index) const { return loops_[index]; }
  size_t bytes() const;

 private:
  class Memory;

  std::unique_ptr<Memory> memory_;
  std::vector<Loop> loops_;
};

}  // namespace steelyard
