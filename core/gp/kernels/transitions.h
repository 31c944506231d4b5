// A kernel along one input, as a linear system: how its state moves from each row to the next.
//
// The state has a block for each product of the kernel. A block's transition is the Kronecker
// product of its factors' (see shapes-inl.h), padded with zeros to the size of the largest. The
// process is the sum of the blocks' first elements, and a block's covariance is its amplitude
// times the identity.
//
// Transitions are made a tile of rows at a time, so that exp, sin and cos run over vectors.
#pragma once

#include <cstddef>
#include <span>

#include "core/gp/kernels/kernel.h"

namespace steelyard::gp {

inline constexpr size_t kTileSteps = 128;
// From one entry's row of values to the next. The gap spreads them over the cache's sets.
inline constexpr size_t kEntryStride = kTileSteps + 8;

inline constexpr size_t kMostStates = 128;
inline constexpr size_t kMostFactors = 8;

struct StateLayout {
  size_t blocks = 0;
  size_t block_size = 0;

  size_t states() const { return blocks * block_size; }
  // Where a tile keeps entry (i, j) of a block's transition, for its first row.
  size_t Entry(size_t block, size_t i, size_t j) const {
    return ((block * block_size + i) * block_size + j) * kEntryStride;
  }
  size_t tile_doubles() const { return Entry(blocks, 0, 0); }
};

// Sets the transitions over `steps`, but not their padding. Works on whole vectors, so there
// must be finite steps up to the next multiple of 8.
void FillTransitions(const Kernel& kernel, std::span<const double> arguments, StateLayout layout,
                     std::span<const double> steps, double* transitions);

// Adds to `gradient` that of the sum of the transitions times `adjoints`, which must be finite
// past the last step. Those steps are 0, where a transition depends on no argument. Adds to the
// adjoints of the steps too, unless `by_step` is null.
void PullBackTransitions(const Kernel& kernel, std::span<const double> arguments,
                         StateLayout layout, std::span<const double> steps,
                         const double* transitions, const double* adjoints,
                         std::span<double> gradient, double* by_step);

}  // namespace steelyard::gp
