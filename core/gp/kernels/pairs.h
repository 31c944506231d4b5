// A kernel's values for pairs of points, and their gradient. Pairs come a vector at a time.
#pragma once

#include <cstddef>
#include <span>

#include "core/gp/kernels/kernel.h"

namespace steelyard::gp {

// The most rows that each of several groups may have, to be solved abreast.
inline constexpr size_t kMostRowsAbreast = 48;

// The elements on and below the diagonal of a square matrix.
constexpr size_t TriangleSize(size_t rows) { return rows * (rows + 1) / 2; }

// One strip of a matrix (see cholesky.h): the first `rows` of `down`, against StripWidth() points
// of `across` from `column` on. Where `across` has no such point, the value means nothing, and its
// adjoint must be 0.
struct Pairs {
  // All pairs within each of StripWidth() groups, whose points take turns in `inputs`. Each group
  // has a lane of the vectors, which make up a lower triangle, by rows.
  static Pairs Abreast(const Inputs& inputs, size_t rows_of_a_group) {
    return {inputs, TriangleSize(rows_of_a_group), inputs, 0, true};
  }

  const Inputs& down;
  size_t rows;
  const Inputs& across;
  ptrdiff_t column;
  bool abreast = false;
};

// Sets the strip to the kernel's values, or adds them to it.
void FillPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
               bool adds, double* strip);

// Adds to `gradient` that of the sum of the kernel's values times `adjoints`. Likewise for
// `by_input` unless it is null, which needs `down` and `across` to be the same.
void PullBackPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
                   const double* adjoints, std::span<double> gradient, Inputs* by_input);

}  // namespace steelyard::gp
