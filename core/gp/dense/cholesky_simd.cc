#include <algorithm>

#include "core/base/numbers.h"
#include "core/gp/denormals.h"
#include "core/gp/dense/cholesky.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/gp/dense/cholesky_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/gp/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {
namespace {

// Rows that are finished together. Their strips stay in the cache while the columns to their
// right are solved.
constexpr size_t kBandStrips = 96 / kWidth;

// A square block from each of kStrips neighbouring strips, held in registers.
template <size_t kStrips>
struct Tile {
  Vec rows[kWidth][kStrips];

  HWY_INLINE void Load(const double* top, size_t stride) {
    STEELYARD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
      STEELYARD_UNROLL for (size_t s = 0; s < kStrips; ++s) {
        rows[r][s] = Get(top + s * stride + r * kWidth);
      }
    }
  }

  HWY_INLINE void Store(double* top, size_t stride) const {
    STEELYARD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
      STEELYARD_UNROLL for (size_t s = 0; s < kStrips; ++s) {
        Put(rows[r][s], top + s * stride + r * kWidth);
      }
    }
  }

  // Subtracts left' right, summed over rows `begin` to `end`. Nearly all of the time is spent
  // here.
  HWY_INLINE void SubtractProduct(const double* left, const double* right, size_t stride,
                                  size_t begin, size_t end) {
    for (size_t at = begin * kWidth; at < end * kWidth; at += kWidth) {
      Vec across[kStrips];
      STEELYARD_UNROLL for (size_t s = 0; s < kStrips; ++s) {
        across[s] = Get(right + s * stride + at);
      }
      STEELYARD_UNROLL for (size_t r = 0; r < kWidth; ++r) SubtractRow(r, left[at + r], across);
    }
  }

  // Multiplies from the left by the inverse of a transposed diagonal block of U.
  HWY_INLINE void Substitute(const double* block) {
    STEELYARD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
      STEELYARD_UNROLL for (size_t s = 0; s < kStrips; ++s) {
        rows[r][s] *= Splat(block[r * kWidth + r]);
      }
      STEELYARD_UNROLL for (size_t q = r + 1; q < kWidth; ++q) {
        SubtractRow(q, block[r * kWidth + q], rows[r]);
      }
    }
  }

  HWY_INLINE void SubtractRow(size_t r, double multiple, const Vec (&row)[kStrips]) {
    STEELYARD_UNROLL for (size_t s = 0; s < kStrips; ++s) {
      rows[r][s] = hn::NegMulAdd(Splat(multiple), row[s], rows[r][s]);
    }
  }
};

HWY_INLINE Vec SplatLane(Vec vector, size_t lane) {
  const hn::RebindToSigned<Doubles> integers;
  return hn::TableLookupLanes(vector, hn::IndicesFromVec(kDoubles, hn::Set(integers, lane)));
}

// Finishes blocks `begin` to `end` of U'^-1 columns. The blocks above `begin` are finished
// already, and the rows above `top` are zero.
template <size_t kStrips = kGroupStrips>
void SolveBlocks(const Strips& factor, const Strips& columns, size_t strips, size_t top,
                 size_t begin, size_t end) {
  if constexpr (kStrips > 1) {
    if (strips < kStrips) return SolveBlocks<kStrips - 1>(factor, columns, strips, top, begin, end);
  }
  for (size_t i = begin; i < end; ++i) {
    Tile<kStrips> tile;
    tile.Load(columns.data + i * kBlock, columns.stride());
    tile.SubtractProduct(factor.strip(i), columns.data, columns.stride(), top, i * kWidth);
    tile.Substitute(factor.strip(i) + i * kBlock);
    tile.Store(columns.data + i * kBlock, columns.stride());
  }
}

Strips From(const Strips& matrix, size_t strip) {
  return {matrix.strip(strip), matrix.height, kWidth};
}

// Each pivot depends on the one before, so only a division and a multiply-add lie between them.
void FactorDiagonalBlock(double* strip, size_t index, size_t padding) {
  Tile<1> tile;
  tile.Load(strip + index * kBlock, 0);
  tile.SubtractProduct(strip, strip, 0, padding, index * kWidth);
  const Vec lanes = hn::Iota(kDoubles, 0);
  Vec pivot = SplatLane(tile.rows[0][0], 0);
  STEELYARD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
    const Vec row = tile.rows[r][0];
    const Vec reciprocal = Splat(1) / pivot;
    if (r + 1 < kWidth) {
      const Vec beside = SplatLane(row, r + 1);
      pivot = hn::NegMulAdd(beside * beside, reciprocal, SplatLane(tile.rows[r + 1][0], r + 1));
    }
    STEELYARD_UNROLL for (size_t q = r + 1; q < kWidth; ++q) {
      tile.rows[q][0] = hn::NegMulAdd(SplatLane(row, q), row * reciprocal, tile.rows[q][0]);
    }
    const Vec root = hn::Sqrt(reciprocal);
    tile.rows[r][0] = hn::IfThenElse(lanes == Splat(r), root, row * root);
  }
  tile.Store(strip + index * kBlock, 0);
}

// The triangle where a band of rows meets the diagonal.
void FactorCorner(const Strips& matrix, size_t begin, size_t end) {
  const FlushDenormals flush;
  for (size_t group = begin; group < end; group += kGroupStrips) {
    const size_t last = std::min(group + kGroupStrips, end) - 1;
    SolveBlocks(matrix, From(matrix, group), end - group, matrix.padding, begin, group);
    for (size_t j = group; j <= last; ++j) {
      FactorDiagonalBlock(matrix.strip(j), j, matrix.padding);
      if (j < last) SolveBlocks(matrix, From(matrix, j + 1), last - j, matrix.padding, j, j + 1);
    }
  }
}

// Calls body(first strip) for each group of the strips from `begin` to `end`.
void ForGroups(size_t begin, size_t end, const Execution& execution,
               absl::FunctionRef<void(size_t)> body) {
  execution.For(DivideUp(end - begin, kGroupStrips), [&](size_t group) {
    const FlushDenormals flush;
    body(begin + group * kGroupStrips);
  });
}

// Sets a group of `adjoint` to a a' - X'X, where X is lower triangular and has `x_rows` rows.
template <size_t kStrips = kGroupStrips>
void AdjointGroup(const Strips& x, size_t x_rows, const double* a, size_t first, size_t end,
                  const Strips& adjoint) {
  if constexpr (kStrips > 1) {
    if (end - first < kStrips) return AdjointGroup<kStrips - 1>(x, x_rows, a, first, end, adjoint);
  }
  for (size_t i = 0; i < first + kStrips; ++i) {
    Tile<kStrips> tile;
    STEELYARD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
      STEELYARD_UNROLL for (size_t s = 0; s < kStrips; ++s) {
        tile.rows[r][s] = Splat(a[i * kWidth + r]) * Get(a + (first + s) * kWidth);
      }
    }
    tile.SubtractProduct(x.strip(i), x.strip(first), x.stride(), std::max(i, first) * kWidth,
                         x_rows);
    tile.Store(adjoint.strip(first) + i * kBlock, adjoint.stride());
  }
  for (size_t j = first; j < first + kStrips; ++j) {
    double* block = adjoint.strip(j) + j * kBlock;
    for (size_t at = 0; at < kBlock; at += kWidth) Put(Get(block + at) * Splat(0.5), block + at);
  }
}

}  // namespace

size_t StripWidth() { return kWidth; }

void Factorize(const Strips& matrix, size_t size, const Execution& execution) {
  const size_t strips = size / kWidth;
  for (size_t begin = 0; begin < strips && !execution.stopped(); begin += kBandStrips) {
    const size_t end = std::min(begin + kBandStrips, strips);
    FactorCorner(matrix, begin, end);
    ForGroups(end, strips, execution, [&](size_t first) {
      SolveBlocks(matrix, From(matrix, first), strips - first, matrix.padding, begin, end);
    });
  }
}

void SolveForward(const Strips& factor, double* x, size_t size) {
  for (size_t first = 0; first < size; first += kWidth) {
    const double* strip = factor.strip(first / kWidth);
    // A sum for each row of a block, so that no addition waits for another.
    Vec sums[kWidth];
    STEELYARD_UNROLL for (Vec& sum : sums) sum = Splat(0);
    for (size_t k = 0; k < first; k += kWidth) {
      STEELYARD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
        sums[r] = hn::MulAdd(Splat(x[k + r]), Get(strip + (k + r) * kWidth), sums[r]);
      }
    }
    Vec rest = Get(x + first);
    STEELYARD_UNROLL for (const Vec& sum : sums) rest -= sum;
    STEELYARD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
      const double* row = strip + (first + r) * kWidth;
      const Vec lane = SplatLane(rest, r);
      x[first + r] = hn::GetLane(lane) * row[r];
      rest = hn::NegMulAdd(lane, Get(row) * Splat(row[r]), rest);
    }
  }
}

void SolveBackward(const Strips& factor, double* x, size_t size) {
  const size_t strips = size / kWidth;
  for (size_t i = strips; i-- > 0;) {
    Vec sums[kWidth];
    STEELYARD_UNROLL for (Vec& sum : sums) sum = Splat(0);
    for (size_t j = strips - 1; j > i; --j) {
      const double* block = factor.strip(j) + i * kBlock;
      STEELYARD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
        sums[r] = hn::MulAdd(Get(block + r * kWidth), Get(x + j * kWidth), sums[r]);
      }
    }
    const double* block = factor.strip(i) + i * kBlock;
    double* part = x + i * kWidth;
    STEELYARD_UNROLL for (size_t done = 0; done < kWidth; ++done) {
      const size_t r = kWidth - 1 - done;
      double rest = part[r] - LaneSum(sums[r]);
      STEELYARD_UNROLL for (size_t q = kWidth - 1; q > r; --q) {
        rest -= block[r * kWidth + q] * part[q];
      }
      part[r] = rest * block[r * kWidth + r];
    }
  }
}

void SolveGroup(const Strips& factor, size_t size, const Strips& columns) {
  const FlushDenormals flush;
  SolveBlocks(factor, columns, kGroupStrips, factor.padding, 0, size / kWidth);
}

// K^-1 = X'X, with X = U'^-1.
void LikelihoodAdjoint(const Strips& factor, const double* a, size_t size, bool log_det,
                       const Execution& execution) {
  const size_t strips = size / kWidth;
  const Strips x{factor.data + kGroupStrips * kBlock, factor.height, kWidth};
  ForGroups(0, log_det ? strips : 0, execution, [&](size_t first) {
    for (size_t j = first; j < std::min(first + kGroupStrips, strips); ++j) {
      std::fill(x.strip(j) + first * kBlock, x.strip(j) + strips * kBlock, 0.0);
      for (size_t r = 0; r < kWidth; ++r) x.strip(j)[j * kBlock + r * kWidth + r] = 1;
    }
    SolveBlocks(factor, From(x, first), strips - first, first * kWidth, first, strips);
  });
  ForGroups(0, strips, execution,
            [&](size_t first) { AdjointGroup(x, log_det ? size : 0, a, first, strips, factor); });
}

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard::gp {

HWY_EXPORT(StripWidth);
HWY_EXPORT(Factorize);
HWY_EXPORT(SolveForward);
HWY_EXPORT(SolveBackward);
HWY_EXPORT(SolveGroup);
HWY_EXPORT(LikelihoodAdjoint);

size_t StripWidth() { return HWY_DYNAMIC_DISPATCH(StripWidth)(); }

void Factorize(const Strips& matrix, size_t size, const Execution& execution) {
  HWY_DYNAMIC_DISPATCH(Factorize)(matrix, size, execution);
}

void SolveForward(const Strips& factor, std::span<double> x) {
  HWY_DYNAMIC_DISPATCH(SolveForward)(factor, x.data(), x.size());
}

void SolveBackward(const Strips& factor, std::span<double> x) {
  HWY_DYNAMIC_DISPATCH(SolveBackward)(factor, x.data(), x.size());
}

void SolveGroup(const Strips& factor, size_t size, const Strips& columns) {
  HWY_DYNAMIC_DISPATCH(SolveGroup)(factor, size, columns);
}

void LikelihoodAdjoint(const Strips& factor, std::span<const double> a, bool log_det,
                       const Execution& execution) {
  HWY_DYNAMIC_DISPATCH(LikelihoodAdjoint)(factor, a.data(), a.size(), log_det, execution);
}

}  // namespace steelyard::gp
#endif
