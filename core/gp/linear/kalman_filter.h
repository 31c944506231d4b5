// Runs the recursion over a whole series, a tile of rows at a time: a Kalman filter forward, and
// then its reverse pass with checkpoints.
//
// The way forward keeps only the state at the start of each tile. The way back runs each tile
// forward again from there. So the working memory stays in the cache however long the series.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "core/gp/linear/recursion.h"
#include "core/gp/linear/timeline.h"
#include "core/gp/solver.h"
#include "core/gp/workspace.h"

namespace steelyard::gp {

StateLayout LayoutOf(const Kernel& kernel);

class KalmanFilter {
 public:
  // A tile that the backward pass has finished.
  struct Finished {
    // Its first place in the timeline.
    size_t first;
    std::span<const uint32_t> rows;
    std::span<const double> steps;
    const RowTile& tile;
    const BackwardPass& pass;
  };

  static size_t WorkSize(StateLayout layout, size_t rows, size_t lanes = 1);

  // Its arguments must outlive it.
  KalmanFilter(const Kernel& kernel, const Timeline& timeline, const Operands& operands);

  // Sets the whitened residuals too, unless they are empty. Those need one lane.
  Likelihood Forward(bool will_go_back, const Execution& execution, std::span<double> white = {});

  // Only after a finite likelihood. `with_states` fills each pass's `states`. Returns the
  // adjoint of each block's amplitude, in a part for each lane.
  std::span<const double> Backward(bool with_states, const Execution& execution,
                                   absl::FunctionRef<void(const Finished&)> visit);

 private:
  std::span<const uint32_t> Rows(size_t tile) const;
  std::span<const double> Steps(size_t tile) const;
  void LoadTile(size_t tile);
  // Of the tile that was loaded last.
  RowTile RunTile(size_t tile, double* state, double* records);

  const Kernel& kernel_;
  const Timeline& timeline_;
  Operands operands_;
  StateLayout layout_;
  size_t tiles_;
  size_t state_size_;
  Workspace workspace_;
  std::span<double> amplitudes_;
  std::span<double> transitions_;
  std::span<double> residuals_;
  std::span<double> variances_;
  std::span<double> scales_;
  std::span<double> records_;
  std::span<double> checkpoints_;
};

}  // namespace steelyard::gp
