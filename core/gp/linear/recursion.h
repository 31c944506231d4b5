// The Cholesky factorisation of a state-space kernel, a row at a time, and its reverse pass. It is
// a Kalman filter, with innovation z, innovation variance D and gain w.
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
//
// A row with a scale s sees s times the process. For it, h and v stand for s h and s v, and
//
//   s* = (g*.g + D* h.g - z* h.f) / s
//
// which is computed from g / s and h / s, so that s may be 0.
#pragma once

#include <cstddef>

#include "core/gp/kernels/transitions.h"

namespace steelyard::gp {

// A state is a symmetric matrix, by rows, followed by a vector: (S, f), (T, m) or their adjoints.
inline size_t StateDoubles(size_t states) { return states * (states + 1); }
// What the backward pass needs of a row: T, m, w / s, e and 1 / D.
inline size_t RecordDoubles(size_t states) { return StateDoubles(states) + states + 2; }

// Series that are solved abreast have at most this many states, so that they stay in the cache.
inline constexpr size_t kMostStatesAbreast = 12;

// Up to kTileSteps consecutive rows.
struct RowTile {
  StateLayout layout;
  size_t rows;
  // 1, or StripWidth() series whose rows take turns. Each number of a pass, whether of a state, a
  // record or an amplitude's adjoint, then has a lane for each, and starts on a whole vector.
  size_t lanes;
  // One for each block.
  const double* amplitudes;
  // From each row to the next.
  const double* transitions;
  // Null, or one for each row.
  const double* scales;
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
  // If false, log L has no log D.
  bool log_det;
  // The adjoints: of each row's residual, variance, scale and transition, which are set, and of
  // each amplitude, which are added to.
  double* residuals;
  double* variances;
  double* scales;
  double* transitions;
  double* amplitudes;
  // Null, or (T*, m*) for each row.
  double* states;
};

void RunForward(const RowTile& tile, const ForwardPass& pass);
void RunBackward(const RowTile& tile, const BackwardPass& pass);

}  // namespace steelyard::gp
