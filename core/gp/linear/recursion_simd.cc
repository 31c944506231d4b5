// One series is scalar code, which is compiled for each instruction set to gain fused multiply-adds
// and the larger register file. Several series abreast run the same code on vectors.
#include <type_traits>

#include "core/gp/linear/recursion.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/gp/linear/recursion_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/gp/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {
namespace {

// The compiler's own vector, since it mixes with doubles in arithmetic as Highway's does not.
using Lanes [[gnu::vector_size(kWidth * sizeof(double))]] = double;

// Sizes that are known when compiling let the loops unroll, and a small state stay in
// registers. A size of 0 is read from the tile.
template <typename Number, bool kScaled, size_t kBlockSize, size_t kBlocks>
class Recursion {
 public:
  static void Run(const RowTile& tile, ForwardPass pass) {
    const Recursion recursion(tile);
    State before;
    State after;
    recursion.Load(View(pass.state), before);
    for (size_t row = 0; row < tile.rows / kLanes; ++row) {
      recursion.Observe(row, pass, before, after);
      Number half[kRoom * kRoom];
      recursion.Transform<false>(row, after, half, before);
    }
    recursion.Store(before, View(pass.state));
  }

  static void Run(const RowTile& tile, BackwardPass pass) {
    const Recursion recursion(tile);
    State before;
    State after;
    recursion.Load(View(pass.state), before);
    for (size_t row = tile.rows / kLanes; row-- > 0;) {
      const Number* record = View(pass.records) + row * RecordDoubles(recursion.n());
      Number half[kRoom * kRoom];
      recursion.Transform<true>(row, before, half, after);
      recursion.PullBackTransition(half, before.vector, record, View(pass.transitions) + row);
      if (pass.states != nullptr) {
        recursion.Store(after, View(pass.states) + row * StateDoubles(recursion.n()));
      }
      recursion.PullBackObservation(row, pass, record, after, before);
    }
    recursion.Store(before, View(pass.state));
  }

 private:
  static constexpr size_t kLanes = std::is_same_v<Number, double> ? 1 : kWidth;
  static constexpr size_t kMostRoom = kLanes == 1 ? kMostStates : kMostStatesAbreast;
  static constexpr size_t kRoom = kBlockSize * kBlocks != 0 ? kBlockSize * kBlocks : kMostRoom;

  HWY_INLINE static Number* View(double* values) { return reinterpret_cast<Number*>(values); }
  HWY_INLINE static const Number* View(const double* values) {
    return reinterpret_cast<const Number*>(values);
  }

  struct State {
    Number matrix[kRoom * kRoom];
    Number vector[kRoom];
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
    return ((first + i) * size() + j) * (kEntryStride / kLanes);
  }

  // The sum of term(0) to term(count - 1). Starting from 0.0 would cost an addition.
  template <typename Term>
  HWY_INLINE static Number Sum(size_t count, Term term) {
    Number sum = term(0);
    for (size_t i = 1; i < count; ++i) sum += term(i);
    return sum;
  }

  // Sets a symmetric matrix from entry(a, i, b, j), its value at (a + i, b + j) on or above the
  // diagonal, where a and b are the first states of blocks.
  template <typename Function>
  HWY_INLINE void SetSymmetric(Number* matrix, Function entry) const {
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

  HWY_INLINE void Load(const Number* from, State& state) const {
    for (size_t i = 0; i < n() * n(); ++i) state.matrix[i] = from[i];
    for (size_t i = 0; i < n(); ++i) state.vector[i] = from[n() * n() + i];
  }

  HWY_INLINE void Store(const State& state, Number* to) const {
    for (size_t i = 0; i < n() * n(); ++i) to[i] = state.matrix[i];
    for (size_t i = 0; i < n(); ++i) to[n() * n() + i] = state.vector[i];
  }

  // h.x, without the row's scale.
  HWY_INLINE Number Process(const Number* x) const {
    return Sum(blocks(), [&](size_t block) HWY_ATTR { return x[block * size()]; });
  }

  HWY_INLINE Number Scaled(size_t row, Number x) const {
    if constexpr (kScaled) return View(tile_.scales)[row] * x;
    return x;
  }

  // (S, f) to (T, m).
  HWY_INLINE void Observe(size_t row, const ForwardPass& pass, const State& before,
                          State& after) const {
    // Without the row's scale.
    Number g[kRoom];
    Number unexplained = {};
    for (size_t block = 0; block < blocks(); ++block) {
      const size_t a = block * size();
      for (size_t i = 0; i < size(); ++i) {
        const Number explained = Process(before.matrix + (a + i) * n());
        g[a + i] = i == 0 ? tile_.amplitudes[block] - explained : -explained;
      }
      unexplained = block == 0 ? g[a] : unexplained + g[a];
    }
    const Number pivot = View(pass.variances)[row] + Scaled(row, Scaled(row, unexplained));
    const Number innovation = View(pass.residuals)[row] - Scaled(row, Process(before.vector));
    const Number precision = 1 / pivot;
    const Number e = innovation * precision;
    const Number gain = Scaled(row, Scaled(row, precision));
    const Number push = Scaled(row, e);
    SetSymmetric(after.matrix, [&](size_t a, size_t i, size_t b, size_t j) HWY_ATTR {
      return before.matrix[(a + i) * n() + b + j] + g[a + i] * g[b + j] * gain;
    });
    for (size_t i = 0; i < n(); ++i) after.vector[i] = before.vector[i] + g[i] * push;
    View(pass.variances)[row] = pivot;
    View(pass.residuals)[row] = innovation;
    if (pass.records == nullptr) return;
    Number* record = View(pass.records) + row * RecordDoubles(n());
    Store(after, record);
    record += StateDoubles(n());
    for (size_t i = 0; i < n(); ++i) record[i] = g[i] * precision;
    record[n()] = e;
    record[n() + 1] = precision;
  }

  // (X, x) to (B X B', B x), by way of half = X B'. B is the row's transition or its transpose.
  template <bool kTransposed>
  HWY_INLINE void Transform(size_t row, const State& from, Number* half, State& to) const {
    const auto weight = [&](size_t a, size_t i, size_t k) HWY_ATTR {
      return View(tile_.transitions)[(kTransposed ? Entry(a, k, i) : Entry(a, i, k)) + row];
    };
    const auto apply = [&](size_t a, size_t i, const Number* x, size_t stride) HWY_ATTR {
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
  HWY_INLINE void PullBackTransition(const Number* half, const Number* by_f, const Number* record,
                                     Number* adjoints) const {
    const Number* m = record + n() * n();
    for (size_t a = 0; a < n(); a += size()) {
      for (size_t i = 0; i < size(); ++i) {
        for (size_t j = 0; j < size(); ++j) {
          const Number product = Dot(half + (a + i) * n(), record + (a + j) * n());
          adjoints[Entry(a, i, j)] = 2 * product + by_f[a + i] * m[a + j];
        }
      }
    }
  }

  // (T*, m*) to (S*, f*).
  HWY_INLINE void PullBackObservation(size_t row, const BackwardPass& pass, const Number* record,
                                      const State& after, State& before) const {
    const Number* w = record + StateDoubles(n());
    const Number e = w[n()];
    const Number precision = w[n() + 1];
    Number u[kRoom];
    for (size_t i = 0; i < n(); ++i) u[i] = Scaled(row, Dot(after.matrix + i * n(), w));
    const Number pull = Scaled(row, Dot(after.vector, w));
    const Number by_residual = pull - e;
    const Number by_variance =
        0.5 * (e * e - (pass.log_det ? precision : Number{})) - e * pull - Scaled(row, Dot(u, w));
    View(pass.residuals)[row] = by_residual;
    View(pass.variances)[row] = by_variance;

    // u goes from T* w to g* / 2.
    for (size_t i = 0; i < n(); ++i) {
      u[i] += 0.5 * e * after.vector[i];
      before.vector[i] = after.vector[i];
    }
    for (size_t a = 0; a < n(); a += size()) u[a] += Scaled(row, 0.5 * by_variance);
    if constexpr (kScaled) {
      // h.f = h.m - e h.g.
      const Number through_g =
          2 * Dot(u, w) + (by_variance + by_residual * e) * Scaled(row, Process(w));
      View(pass.scales)[row] = through_g / precision - by_residual * Process(record + n() * n());
    }
    for (size_t i = 0; i < n(); ++i) u[i] = Scaled(row, u[i]);
    for (size_t block = 0; block < blocks(); ++block) {
      View(pass.amplitudes)[block] += 2 * u[block * size()];
      before.vector[block * size()] -= Scaled(row, by_residual);
    }
    SetSymmetric(before.matrix, [&](size_t a, size_t i, size_t b, size_t j) HWY_ATTR {
      Number entry = after.matrix[(a + i) * n() + b + j];
      if (i == 0) entry -= u[b + j];
      if (j == 0) entry -= u[a + i];
      return entry;
    });
  }

  HWY_INLINE Number Dot(const Number* x, const Number* y) const {
    return Sum(n(), [&](size_t i) HWY_ATTR { return x[i] * y[i]; });
  }

  RowTile tile_;
};

template <typename Number, bool kScaled, typename Pass>
void RunSized(const RowTile& tile, const Pass& pass) {
  const auto [blocks, size] = tile.layout;
  if (size == 1 && blocks == 1) return Recursion<Number, kScaled, 1, 1>::Run(tile, pass);
  if (size == 2 && blocks == 1) return Recursion<Number, kScaled, 2, 1>::Run(tile, pass);
  if (size == 2 && blocks == 2) return Recursion<Number, kScaled, 2, 2>::Run(tile, pass);
  if (size == 3 && blocks == 1) return Recursion<Number, kScaled, 3, 1>::Run(tile, pass);
  // With several lanes, the arithmetic outweighs the loops.
  if constexpr (std::is_same_v<Number, double>) {
    if (size == 2 && blocks == 3) return Recursion<Number, kScaled, 2, 3>::Run(tile, pass);
    if (size == 1) return Recursion<Number, kScaled, 1, 0>::Run(tile, pass);
    if (size == 2) return Recursion<Number, kScaled, 2, 0>::Run(tile, pass);
    if (size == 3) return Recursion<Number, kScaled, 3, 0>::Run(tile, pass);
    if (size == 4) return Recursion<Number, kScaled, 4, 0>::Run(tile, pass);
  }
  Recursion<Number, kScaled, 0, 0>::Run(tile, pass);
}

template <typename Pass>
void RunTyped(const RowTile& tile, const Pass& pass) {
  const bool scaled = tile.scales != nullptr;
  if (tile.lanes > 1) {
    return scaled ? RunSized<Lanes, true>(tile, pass) : RunSized<Lanes, false>(tile, pass);
  }
  return scaled ? RunSized<double, true>(tile, pass) : RunSized<double, false>(tile, pass);
}

}  // namespace

void RunForward(const RowTile& tile, const ForwardPass& pass) { RunTyped(tile, pass); }
void RunBackward(const RowTile& tile, const BackwardPass& pass) { RunTyped(tile, pass); }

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
