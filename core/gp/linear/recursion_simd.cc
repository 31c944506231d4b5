// Scalar code. It is compiled for each instruction set to gain fused multiply-adds and the
// larger register file.
#include "core/gp/linear/recursion.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/gp/linear/recursion_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {
namespace {

// Sizes that are known when compiling let the loops unroll, and a small state stay in
// registers. A size of 0 is read from the tile.
template <size_t kBlockSize, size_t kBlocks>
class Recursion {
 public:
  static void Run(const RowTile& tile, ForwardPass pass) {
    const Recursion recursion(tile);
    State before;
    State after;
    recursion.Load(pass.state, before);
    for (size_t row = 0; row < tile.rows; ++row) {
      recursion.Observe(row, pass, before, after);
      double half[kRoom * kRoom];
      recursion.Transform<false>(row, after, half, before);
    }
    recursion.Store(before, pass.state);
  }

  static void Run(const RowTile& tile, BackwardPass pass) {
    const Recursion recursion(tile);
    State before;
    State after;
    recursion.Load(pass.state, before);
    for (size_t row = tile.rows; row-- > 0;) {
      const double* record = pass.records + row * RecordDoubles(recursion.n());
      double half[kRoom * kRoom];
      recursion.Transform<true>(row, before, half, after);
      recursion.PullBackTransition(half, before.vector, record, pass.transitions + row);
      if (pass.states != nullptr) {
        recursion.Store(after, pass.states + row * StateDoubles(recursion.n()));
      }
      recursion.PullBackObservation(row, pass, record, after, before);
    }
    recursion.Store(before, pass.state);
  }

 private:
  static constexpr size_t kRoom = kBlockSize * kBlocks != 0 ? kBlockSize * kBlocks : kMostStates;

  struct State {
    double matrix[kRoom * kRoom];
    double vector[kRoom];
  };

  HWY_INLINE explicit Recursion(const RowTile& tile) : tile_(tile) {}

  HWY_INLINE size_t size() const { return kBlockSize != 0 ? kBlockSize : tile_.layout.block_size; }
  HWY_INLINE size_t blocks() const { return kBlocks != 0 ? kBlocks : tile_.layout.blocks; }
  HWY_INLINE size_t n() const {
    if (size() * blocks() == 0) __builtin_unreachable();
    return size() * blocks();
  }

  // Entry (i, j) of the transition's block that starts at state `first`, for the tile's row 0.
  HWY_INLINE size_t Entry(size_t first, size_t i, size_t j) const {
    return ((first + i) * size() + j) * kEntryStride;
  }

  // The sum of term(0) to term(count - 1). Starting from 0.0 would cost an addition.
  template <typename Term>
  HWY_INLINE static double Sum(size_t count, Term term) {
    double sum = term(0);
    for (size_t i = 1; i < count; ++i) sum += term(i);
    return sum;
  }

  // Sets a symmetric matrix from entry(a, i, b, j), its value at (a + i, b + j) on or above the
  // diagonal, where a and b are the first states of blocks.
  template <typename Function>
  HWY_INLINE void SetSymmetric(double* matrix, Function entry) const {
    const auto set = [&](size_t a, size_t i, size_t b, size_t j) HWY_ATTR {
      matrix[(a + i) * n() + b + j] = matrix[(b + j) * n() + a + i] = entry(a, i, b, j);
    };
    for (size_t a = 0; a < n(); a += size()) {
      for (size_t i = 0; i < size(); ++i) {
        for (size_t j = i; j < size(); ++j) set(a, i, a, j);
      }
      for (size_t b = a + size(); b < n(); b += size()) {
        for (size_t i = 0; i < size(); ++i) {
          for (size_t j = 0; j < size(); ++j) set(a, i, b, j);
        }
      }
    }
  }

  HWY_INLINE void Load(const double* from, State& state) const {
    for (size_t i = 0; i < n() * n(); ++i) state.matrix[i] = from[i];
    for (size_t i = 0; i < n(); ++i) state.vector[i] = from[n() * n() + i];
  }

  HWY_INLINE void Store(const State& state, double* to) const {
    for (size_t i = 0; i < n() * n(); ++i) to[i] = state.matrix[i];
    for (size_t i = 0; i < n(); ++i) to[n() * n() + i] = state.vector[i];
  }

  // (S, f) to (T, m).
  HWY_INLINE void Observe(size_t row, const ForwardPass& pass, const State& before,
                          State& after) const {
    double g[kRoom];
    double pivot = pass.variances[row];
    double innovation = pass.residuals[row];
    for (size_t block = 0; block < blocks(); ++block) {
      const size_t a = block * size();
      for (size_t i = 0; i < size(); ++i) {
        const double explained = Sum(
            blocks(), [&](size_t b) HWY_ATTR { return before.matrix[(a + i) * n() + b * size()]; });
        g[a + i] = i == 0 ? tile_.amplitudes[block] - explained : -explained;
      }
      pivot += g[a];
      innovation -= before.vector[a];
    }
    const double precision = 1 / pivot;
    const double e = innovation * precision;
    SetSymmetric(after.matrix, [&](size_t a, size_t i, size_t b, size_t j) HWY_ATTR {
      return before.matrix[(a + i) * n() + b + j] + g[a + i] * g[b + j] * precision;
    });
    for (size_t i = 0; i < n(); ++i) after.vector[i] = before.vector[i] + g[i] * e;
    pass.variances[row] = pivot;
    pass.residuals[row] = innovation;
    if (pass.records == nullptr) return;
    double* record = pass.records + row * RecordDoubles(n());
    Store(after, record);
    record += StateDoubles(n());
    for (size_t i = 0; i < n(); ++i) record[i] = g[i] * precision;
    record[n()] = e;
    record[n() + 1] = precision;
  }

  // (X, x) to (B X B', B x), by way of half = X B'. B is the row's transition or its transpose.
  template <bool kTransposed>
  HWY_INLINE void Transform(size_t row, const State& from, double* half, State& to) const {
    const auto weight = [&](size_t a, size_t i, size_t k) HWY_ATTR {
      return tile_.transitions[(kTransposed ? Entry(a, k, i) : Entry(a, i, k)) + row];
    };
    const auto apply = [&](size_t a, size_t i, const double* x, size_t stride) HWY_ATTR {
      return Sum(size(), [&](size_t k) HWY_ATTR { return weight(a, i, k) * x[(a + k) * stride]; });
    };
    for (size_t b = 0; b < n(); b += size()) {
      // Only the backward pass reads the blocks below the diagonal.
      for (size_t i = 0; i < (kTransposed ? n() : b + size()); ++i) {
        for (size_t j = 0; j < size(); ++j) {
          half[i * n() + b + j] = apply(b, j, from.matrix + i * n(), 1);
        }
      }
      for (size_t j = 0; j < size(); ++j) to.vector[b + j] = apply(b, j, from.vector, 1);
    }
    SetSymmetric(to.matrix, [&](size_t a, size_t i, size_t b, size_t j)
                                HWY_ATTR { return apply(a, i, half + b + j, n()); });
  }

  // A*, from half = S* A and f*.
  HWY_INLINE void PullBackTransition(const double* half, const double* by_f, const double* record,
                                     double* adjoints) const {
    const double* m = record + n() * n();
    for (size_t a = 0; a < n(); a += size()) {
      for (size_t i = 0; i < size(); ++i) {
        for (size_t j = 0; j < size(); ++j) {
          const double product = Dot(half + (a + i) * n(), record + (a + j) * n());
          adjoints[Entry(a, i, j)] = 2 * product + by_f[a + i] * m[a + j];
        }
      }
    }
  }

  // (T*, m*) to (S*, f*).
  HWY_INLINE void PullBackObservation(size_t row, const BackwardPass& pass, const double* record,
                                      const State& after, State& before) const {
    const double* w = record + StateDoubles(n());
    const double e = w[n()];
    const double precision = w[n() + 1];
    double u[kRoom];
    for (size_t i = 0; i < n(); ++i) u[i] = Dot(after.matrix + i * n(), w);
    const double pull = Dot(after.vector, w);
    const double by_residual = pull - e;
    const double by_variance = 0.5 * (e * e - precision) - e * pull - Dot(u, w);
    pass.residuals[row] = by_residual;
    pass.variances[row] = by_variance;

    // u goes from T* w to g* / 2.
    for (size_t i = 0; i < n(); ++i) {
      u[i] += 0.5 * e * after.vector[i];
      before.vector[i] = after.vector[i];
    }
    for (size_t block = 0; block < blocks(); ++block) {
      u[block * size()] += 0.5 * by_variance;
      pass.amplitudes[block] += 2 * u[block * size()];
      before.vector[block * size()] -= by_residual;
    }
    SetSymmetric(before.matrix, [&](size_t a, size_t i, size_t b, size_t j) HWY_ATTR {
      double entry = after.matrix[(a + i) * n() + b + j];
      if (i == 0) entry -= u[b + j];
      if (j == 0) entry -= u[a + i];
      return entry;
    });
  }

  HWY_INLINE double Dot(const double* x, const double* y) const {
    return Sum(n(), [&](size_t i) HWY_ATTR { return x[i] * y[i]; });
  }

  RowTile tile_;
};

template <typename Pass>
void RunSized(const RowTile& tile, const Pass& pass) {
  const auto [blocks, size] = tile.layout;
  if (size == 1 && blocks == 1) return Recursion<1, 1>::Run(tile, pass);
  if (size == 2 && blocks == 1) return Recursion<2, 1>::Run(tile, pass);
  if (size == 2 && blocks == 2) return Recursion<2, 2>::Run(tile, pass);
  if (size == 2 && blocks == 3) return Recursion<2, 3>::Run(tile, pass);
  if (size == 3 && blocks == 1) return Recursion<3, 1>::Run(tile, pass);
  if (size == 1) return Recursion<1, 0>::Run(tile, pass);
  if (size == 2) return Recursion<2, 0>::Run(tile, pass);
  if (size == 3) return Recursion<3, 0>::Run(tile, pass);
  if (size == 4) return Recursion<4, 0>::Run(tile, pass);
  Recursion<0, 0>::Run(tile, pass);
}

}  // namespace

void RunForward(const RowTile& tile, const ForwardPass& pass) { RunSized(tile, pass); }
void RunBackward(const RowTile& tile, const BackwardPass& pass) { RunSized(tile, pass); }

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard::gp {

HWY_EXPORT(RunForward);
HWY_EXPORT(RunBackward);

void RunForward(const RowTile& tile, const ForwardPass& pass) {
  HWY_DYNAMIC_DISPATCH(RunForward)(tile, pass);
}

void RunBackward(const RowTile& tile, const BackwardPass& pass) {
  HWY_DYNAMIC_DISPATCH(RunBackward)(tile, pass);
}

}  // namespace steelyard::gp
#endif
