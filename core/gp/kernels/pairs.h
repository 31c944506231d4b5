// A kernel's values for pairs of points, and their gradient.
//
// Pairs come as one strip of a matrix (see cholesky.h): the first `rows` of `down`, against
// StripWidth() points of `across` from `column` on. Both have coordinates for all of those.
#pragma once

#include <cstddef>
#include <span>

#include "core/gp/kernels/kernel.h"

namespace steelyard::gp {

struct Pairs {
  const Inputs& down;
  size_t rows;
  const Inputs& across;
  size_t column;
};

// Sets the strip to the kernel's values, plus `base` unless that is null.
void FillPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
               const double* base, double* strip);

// Adds to `gradient` that of the sum of the kernel's values times `adjoints`.
void PullBackPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
                   const double* adjoints, std::span<double> gradient);

}  // namespace steelyard::gp
