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

#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "core/formula/runtime/gradient_rescue.h"
#include "core/formula/runtime/row_program.h"

namespace steelyard {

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

  const Staging& staging() const { return *staging_; }
  size_t rows() const { return staging_->rows; }
  size_t bytes() const { return staging_->bytes() + code_bytes(); }
  size_t code_bytes() const;
  // How many sums over rows the gradient is made from.
  size_t totals() const { return first_member_total() + staging_->member_totals; }

  // Writes rows() values of each output whose destination is not null.
  void Evaluate(std::span<const double> point, std::span<double* const> destinations,
                const Execution& execution = {}) const;

 private:
  static absl::StatusOr<RowFunction> Compile(std::shared_ptr<const Staging> staging,
                                             const Graph& graph, std::span<const Version> versions);

  size_t first_member_total() const {
    return program_totals_ + (rescue_ ? rescue_->parameters().size() : 0);
  }

  std::shared_ptr<const Staging> staging_ = std::make_shared<Staging>();
  size_t outputs_ = 0;
  // One for each version.
  std::vector<RowProgram> programs_;
  // The totals that a program uses come first. Those of the rescue follow, one for each parameter,
  // and then one for each member that is gathered.
  size_t program_totals_ = 0;
  std::shared_ptr<const GradientRescue> rescue_;
};

class RowFunction::Point {
 public:
  // `point` must outlive it.
  Point(const RowFunction& function, std::span<const double> point, bool gradient);

  // Adds `weight` times the gradient that `totals` stand for. It is linear in them.
  void AddGradient(std::span<const double> totals, double weight, std::span<double> gradient) const;

 private:
  friend class Tiles;

  const RowFunction& function_;
  std::span<const double> point_;
  const RowProgram* program_ = nullptr;
  bool gradient_;
  // What the rescue reads of the point, if there is a gradient.
  absl::InlinedVector<double, 16> parameters_;
  ScalarProgram::Values scalars_;
  absl::InlinedVector<Series, 1> series_;
  std::vector<PiecewiseSeries> piecewise_;
};

class RowFunction::Tiles {
 public:
  // Without `backward`, the forward pass keeps nothing for a gradient.
  explicit Tiles(const Point& point, bool backward = true);

  // The rows of a kInput node for the next tile, readable up to a multiple of kLanes.
  void SetInput(size_t index, const double* rows) {
    runner_.SetLeaf(function_.staging_->stored.size() + index, rows);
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
  bool AddCheckedTotals(double* totals);
  bool Rescue(double* totals) const;
  // The spare tile of a gather.
  double* gathered(size_t gather) const { return runner_.spare(function_.outputs_ + gather); }
  const double* Gather(size_t gather) const;
  void Scatter(size_t gather, const double* adjoints, double* totals) const;

  const Point& point_;
  const RowFunction& function_;
  TileRunner runner_;
  size_t first_ = 0;
  size_t count_ = 0;
  // Until a tile needs the masked backward pass.
  bool unmasked_;
};

}  // namespace steelyard
