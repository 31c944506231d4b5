// Formulas of columns and parameters, staged and ready to run over fixed rows.
//
//     const RowFunction::Point at(function, point, /*gradient=*/true);   // once an evaluation
//     RowFunction::Tiles tiles(at);                                      // once a thread
//     for each tile:
//       tiles.Forward(first, count);
//       read tiles.output(0), and write its adjoint to tiles.seed(0)
//       tiles.Backward(totals);
//     at.AddGradient(totals, 1, gradient);
//
// A RowFunction and a Point are immutable, and may be shared between threads.
#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/base/buffer.h"
#include "core/base/status.h"
#include "core/formula/runtime/columns.h"
#include "core/formula/runtime/scalar_program.h"
#include "core/formula/runtime/tile_program.h"

namespace steelyard {

// Columns smaller than this stay in the cache, where prefetching only costs.
inline constexpr size_t kLikelyCached = size_t{8} << 20;

class RowFunction {
 public:
  class Point;
  class Tiles;

  RowFunction() = default;

  // Computes and keeps what depends on columns alone, unless that takes over `most_bytes`.
  // The graph's kInput nodes, if any, must be numbered from 0.
  static absl::StatusOr<RowFunction> Build(Graph graph, std::span<const NodeId> outputs,
                                           const Rows& rows, const Execution& execution = {},
                                           size_t most_bytes = std::numeric_limits<size_t>::max());

  // exp(the one output), as Exponential has it. The two functions share their columns.
  absl::StatusOr<RowFunction> Exponentiated() const;

  size_t rows() const { return rows_; }
  size_t bytes() const { return staged_->columns.size() * sizeof(double) + code_bytes(); }
  size_t code_bytes() const { return programs_[0].code_bytes() + programs_[1].code_bytes(); }
  // How many sums over rows the gradient is made from.
  size_t totals() const { return totals_; }

  // Writes rows() values of each output whose destination is not null.
  void Evaluate(std::span<const double> point, std::span<double* const> destinations,
                const Execution& execution = {}) const;

 private:
  // A curve of a stored column, which one series serves in every tile.
  struct SharedCurve {
    const Curve* curve;
    std::vector<NodeId> arguments;
    std::vector<uint32_t> argument_slots;
    double low;
    double high;
    // For an evaluation without and with the gradient.
    std::array<Series::Wanted, 2> wanted = {};
  };

  // The fused formulas, and the values of their column-only parts.
  struct Staged {
    Graph graph;
    std::vector<NodeId> outputs;
    std::vector<NodeId> stored;
    Buffer columns = {};
    size_t stride = 0;

    void StoreColumns(const Rows& rows, const Execution& execution);
  };

  static absl::StatusOr<RowFunction> Compile(std::shared_ptr<const Staged> staged, size_t rows,
                                             Graph& graph, const std::vector<NodeId>& values);
  const double* column(size_t index) const {
    return staged_->columns.data() + index * staged_->stride;
  }
  void ShareCurve(const Node& node, bool gradient, Instruction& instruction);

  std::shared_ptr<const Staged> staged_ = std::make_shared<Staged>();
  size_t rows_ = 0;
  size_t stored_ = 0;
  size_t inputs_ = 0;
  size_t outputs_ = 0;
  size_t totals_ = 0;

  ScalarProgram scalars_;
  // Before the rows, for the value and then for the gradient; and after them.
  ScalarProgram::Part value_part_;
  ScalarProgram::Part gradient_part_;
  ScalarProgram::Part closing_part_;
  uint32_t first_total_ = 0;
  // (element of the point, slot)
  std::vector<std::pair<uint32_t, uint32_t>> derivatives_;

  std::vector<SharedCurve> curves_;
  // Without and with the gradient.
  std::array<TileProgram, 2> programs_;
};

class RowFunction::Point {
 public:
  Point(const RowFunction& function, std::span<const double> point, bool gradient);

  // Adds `weight` times the gradient that `totals` stand for. It is linear in them.
  void AddGradient(std::span<const double> totals, double weight, std::span<double> gradient) const;

 private:
  friend class Tiles;

  const RowFunction& function_;
  bool gradient_;
  ScalarProgram::Values scalars_;
  absl::InlinedVector<Series, 1> series_;
};

class RowFunction::Tiles {
 public:
  // Without `backward`, the forward pass keeps nothing for a gradient.
  explicit Tiles(const Point& point, bool backward = true);

  // The rows of a kInput node for the next tile, readable up to a multiple of kLanes.
  void SetInput(size_t index, const double* rows) {
    runner_.SetLeaf(function_.stored_ + index, rows);
  }

  // `count` is at most kTileRows.
  void Forward(size_t first, size_t count);
  const double* output(size_t index) const { return runner_.result(TileProgram::kForward, index); }

  // For `count` values. They last from tile to tile, as long as `count` does not grow.
  double* seed(size_t output) const { return runner_.spare(output); }

  // Adds this tile's part to the function's totals(). Needs a Point with the gradient.
  void Backward(double* totals);
  const double* input_adjoint(size_t index) const {
    return runner_.result(TileProgram::kBackward, index);
  }

 private:
  const RowFunction& function_;
  TileRunner runner_;
  size_t count_ = 0;
  // Until a tile turns out to need care.
  bool hasty_;
};

}  // namespace steelyard
