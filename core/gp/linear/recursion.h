// The Cholesky factorisation of a state-space kernel, a row at a time, and its reverse pass.
//
// Before each row, the rows so far give the state a mean f and explain a part S of its
// covariance. Let h pick each block's first element, and v be h times the amplitudes. Then
//
//   forward                              backward, where x* is d log L / dx
//   g = v - S h                          z* = m*.w - e
//   D = variance + h.g,  w = g / D       D* = (e^2 - 1 / D) / 2 - w.T* w - e m*.w
//   z = residual - h.f,  e = z / D       g* = 2 T* w + e m* + D* h
//   T = S + g w',  m = f + g e           S* = T* - (g* h' + h g*') / 2,  f* = m* - z* h
//   S = A T A',  f = A m                 T* = A' S* A,  m* = A' f*,  A* = 2 S* A T + f* m'
//
// and each row adds log Normal(z; 0, D) to log L. A row of infinite variance changes nothing.
#pragma once

#include <cstddef>

#include "core/gp/kernels/transitions.h"

namespace steelyard::gp {

// A state is a symmetric matrix, by rows, followed by a vector: (S, f), (T, m) or their adjoints.
inline size_t StateDoubles(size_t states) { return states * (states + 1); }
// What the backward pass needs of a row: T, m, w, e and 1 / D.
inline size_t RecordDoubles(size_t states) { return StateDoubles(states) + states + 2; }

// Up to kTileSteps consecutive rows.
struct RowTile {
  StateLayout layout;
  size_t rows;
  // One for each block.
  const double* amplitudes;
  // From each row to the next.
  const double* transitions;
};

struct ForwardPass {
  // (S, f): before the tile on entry, after it on return.
  double* state;
  // One for each row. Residuals become z, and variances become D.
  double* residuals;
  double* variances;
  // Null, or one record for each row.
  double* records;
};

struct BackwardPass {
  // (S*, f*): after the tile on entry, before it on return.
  double* state;
  const double* records;
  // The adjoints: of each row's residual, variance and transition, which are set, and of each
  // amplitude, which are added to.
  double* residuals;
  double* variances;
  double* transitions;
  double* amplitudes;
  // Null, or (T*, m*) for each row.
  double* states;
};

void RunForward(const RowTile& tile, const ForwardPass& pass);
void RunBackward(const RowTile& tile, const BackwardPass& pass);

}  // namespace steelyard::gp
