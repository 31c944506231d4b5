// Dense linear algebra at the machine's vector width, built on one register-blocked product.
//
// A matrix is cut into strips one vector wide, and each strip is stored by rows. With K = U'U
// and U upper triangular, every step of the factorisation, the solves and the inverse reads
// strips from top to bottom, so nothing is ever packed or transposed. Each element is summed in
// one fixed order: the results do not depend on the threads.
//
// Sizes are multiples of StripWidth(), and all memory is aligned to a cache line.
#pragma once

#include <cstddef>
#include <span>

#include "core/base/parallel.h"

namespace steelyard::gp {

size_t StripWidth();

// Strips are worked on in groups of this many.
inline constexpr size_t kGroupStrips = 3;

// A view of a matrix.
struct Strips {
  double* data;
  // Rows that each strip has room for.
  size_t height;
  // StripWidth(), a power of two.
  size_t width;
  // In a square matrix, the leading rows and columns that are those of the identity, and only
  // make up the size. Work skips them.
  size_t padding = 0;

  size_t stride() const { return height * width; }
  double* strip(size_t index) const { return data + index * stride(); }
  double& At(size_t row, size_t column) const {
    const size_t lane = column & (width - 1);
    return data[(column - lane) * height + row * width + lane];
  }
  double& Diagonal(size_t row) const { return At(row, row); }
};

// The height that LikelihoodAdjoint needs: it keeps a second triangle below the first.
inline size_t SquareHeight(size_t size) { return size + kGroupStrips * StripWidth(); }

// Turns the blocks of K on and above the diagonal into U, with 1 / U[i][i] on the diagonal.
// From the first row at which K is not positive definite, the diagonal is not finite.
void Factorize(const Strips& matrix, size_t size, const Execution& execution);

// x = U'^-1 x.
void SolveForward(const Strips& factor, std::span<double> x);
// x = U^-1 x.
void SolveBackward(const Strips& factor, std::span<double> x);
// columns = U'^-1 columns, for one group of strips.
void SolveGroup(const Strips& factor, size_t size, const Strips& columns);

// Turns U into the derivative of the log-likelihood by each stored element of K, given
// a = K^-1 r. That is (a a' - K^-1) / 2 in the diagonal blocks, and twice as much above them,
// where an element also stands for its mirror image. Without `log_det` there is no K^-1.
void LikelihoodAdjoint(const Strips& factor, std::span<const double> a, bool log_det,
                       const Execution& execution);

}  // namespace steelyard::gp
