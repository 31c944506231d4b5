// The targets join the series as rows of infinite variance. The forward pass then gives their
// state in the light of the earlier data, and the backward pass adds the later data: the
// adjoints of the likelihood are those of a smoother (the Bryson-Frazier form). For a process
// h.x, and with g = v - T h as in recursion.h,
//
//   mean = h.m + g.m*        variance = h.g - 2 g.T* g - (g.m*)^2
//
// A joint draw is a draw from the prior, plus the mean given how far the data lie from it.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/gp/linear/linear_solver.h"
#include "core/gp/semidefinite.h"

namespace steelyard::gp {
namespace {

// A draw of one block's state, moved from row to row: x = A x + noise of covariance I - A A'.
class PriorState {
 public:
  PriorState(size_t size, Random& random) : state_(size), next_(size), diagonal_(size) {
    for (double& element : state_) element = random.Normal();
  }

  double process() const { return state_[0]; }

  void Step(const double* transition, StateLayout layout, Random& random) {
    const auto a = [&](size_t i, size_t j) { return transition[layout.Entry(0, i, j)]; };
    const auto noise = [&](size_t i, size_t j) {
      double covariance = i == j ? 1 : 0;
      for (size_t k = 0; k < state_.size(); ++k) covariance -= a(i, k) * a(j, k);
      return covariance;
    };
    const auto noise_column = [&](size_t j, std::span<double> column) {
      for (size_t i = 0; i < column.size(); ++i) column[i] = noise(i, j);
    };
    for (size_t i = 0; i < state_.size(); ++i) {
      next_[i] = 0;
      for (size_t j = 0; j < state_.size(); ++j) next_[i] += a(i, j) * state_[j];
      diagonal_[i] = noise(i, i);
    }
    root_.Factorize(diagonal_, noise_column, 1);
    root_.AddDraw(random, 1, next_);
    state_.swap(next_);
  }

 private:
  std::vector<double> state_;
  std::vector<double> next_;
  std::vector<double> diagonal_;
  SemidefiniteRoot root_;
};

std::vector<double> Joined(std::span<const double> first, std::span<const double> second) {
  std::vector<double> both(first.size() + second.size());
  std::ranges::copy(second, std::ranges::copy(first, both.begin()).out);
  return both;
}

std::vector<uint32_t> WithTargets(std::span<const uint32_t> data, size_t targets) {
  std::vector<uint32_t> rows = AllRows(data.size() + targets);
  std::ranges::copy(data, rows.begin());
  return rows;
}

// Rows are the data's, then the targets'.
class LinearPrediction {
 public:
  LinearPrediction(const Kernel& kernel, std::span<const uint32_t> hint, const Operands& operands,
                   const Query& query)
      : kernel_(kernel),
        layout_(LayoutOf(kernel)),
        arguments_(operands.arguments),
        data_(operands.inputs.rows),
        targets_(query.at.rows),
        by_component_(query.by_component),
        timeline_(Joined(operands.inputs.coordinates[0], query.at.coordinates[0]),
                  std::array{WithTargets(hint, targets_)}),
        residuals_(Joined(operands.residuals, std::vector<double>(targets_))),
        variances_(Joined(operands.variances, std::vector<double>(targets_, kInfinity))) {
    if (operands.inputs.scales.empty()) return;
    scaled_.scales = Joined(operands.inputs.scales, std::vector<double>(targets_, 1));
  }

  Conditional Run(std::span<Random> draws, const Execution& execution) const {
    Conditional result(parts() * targets_, draws.size());
    Smooth(residuals_, result.means, result.variances, execution);
    // One after another, so that the memory does not grow with the threads.
    for (size_t draw = 0; draw < draws.size(); ++draw) {
      std::vector<double> residuals = residuals_;
      DrawPrior(draws[draw], residuals, result.draws[draw], execution);
      Smooth(residuals, result.draws[draw], {}, execution);
    }
    return result;
  }

 private:
  size_t parts() const { return by_component_ ? kernel_.components() : 1; }
  size_t PartOf(size_t block) const {
    return by_component_ ? kernel_.products[block].component : 0;
  }

  // Adds to the means, and sets the variances unless they are empty.
  void Smooth(std::span<const double> residuals, std::span<double> means,
              std::span<double> variances, const Execution& execution) const {
    const size_t n = layout_.states();
    KalmanFilter filter(kernel_, timeline_, {arguments_, residuals, variances_, scaled_});
    if (filter.Forward(true, execution).singular_row != Likelihood::kNoRow) {
      std::ranges::fill(means, kNaN);
      return;
    }
    filter.Backward(true, execution, [&](const KalmanFilter::Finished& done) {
      for (size_t i = 0; i < done.rows.size(); ++i) {
        for (size_t part = 0; done.rows[i] >= data_ && part < parts(); ++part) {
          const auto [mean, variance] =
              Moments(part, done.tile, done.pass.records + i * RecordDoubles(n),
                      done.pass.states + i * StateDoubles(n));
          const size_t target = part * targets_ + done.rows[i] - data_;
          means[target] += mean;
          if (!variances.empty()) variances[target] = std::max(variance, 0.0);
        }
      }
    });
  }

  std::pair<double, double> Moments(size_t part, const RowTile& tile, const double* state,
                                    const double* adjoint) const {
    const size_t n = layout_.states();
    double g[kMostStates];
    std::fill_n(g, n, 0.0);
    double mean = 0;
    for (size_t block = 0; block < layout_.blocks; ++block) {
      if (PartOf(block) != part) continue;
      const size_t first = block * layout_.block_size;
      g[first] += tile.amplitudes[block];
      for (size_t i = 0; i < n; ++i) g[i] -= state[first * n + i];
      mean += state[n * n + first];
    }
    double variance = 0;
    for (size_t block = 0; block < layout_.blocks; ++block) {
      if (PartOf(block) == part) variance += g[block * layout_.block_size];
    }
    double shift = 0;
    for (size_t i = 0; i < n; ++i) {
      shift += g[i] * adjoint[n * n + i];
      for (size_t j = 0; j < n; ++j) variance -= 2 * g[i] * adjoint[i * n + j] * g[j];
    }
    return {mean + shift, variance - shift * shift};
  }

  // Takes a draw of the data from the residuals, and adds that of the process to `draw`.
  void DrawPrior(Random& random, std::span<double> residuals, std::span<double> draw,
                 const Execution& execution) const {
    for (size_t row = 0; row < data_; ++row) {
      residuals[row] -= std::sqrt(variances_[row]) * random.Normal();
    }
    for (size_t block = 0; block < layout_.blocks; ++block) {
      const Kernel single{{kernel_.products[block]}};
      const StateLayout layout = LayoutOf(single);
      const double sd = std::sqrt(single.AtZero(arguments_));
      std::vector<double> transitions(layout.tile_doubles());
      PriorState state(layout.block_size, random);
      for (size_t place = 0; place < timeline_.order.size(); ++place) {
        if (place % kTileSteps == 0) {
          if (execution.stopped()) return;
          FillTransitions(single, arguments_, layout,
                          std::span(timeline_.steps).subspan(place, kTileSteps),
                          transitions.data());
        }
        if (const size_t row = timeline_.order[place]; row < data_) {
          residuals[row] -= scaled_.scale(row) * sd * state.process();
        } else {
          draw[PartOf(block) * targets_ + row - data_] += sd * state.process();
        }
        state.Step(&transitions[place % kTileSteps], layout, random);
      }
    }
  }

  const Kernel& kernel_;
  StateLayout layout_;
  std::span<const double> arguments_;
  size_t data_;
  size_t targets_;
  bool by_component_;
  Timeline timeline_;
  std::vector<double> residuals_;
  std::vector<double> variances_;
  // The scales alone, since the timeline stands for the coordinates.
  Inputs scaled_;
};

}  // namespace

double LinearSolver::ConditionBytes(size_t targets, bool /*with_draws*/) const {
  const size_t rows = hint().size() + targets;
  return static_cast<double>((KalmanFilter::WorkSize(LayoutOf(kernel_), rows) + 2 * rows) *
                                 sizeof(double) +
                             rows * Timeline::kRowBytes);
}

Conditional LinearSolver::Condition(const Operands& operands, const Query& query,
                                    const Execution& execution) const {
  return LinearPrediction(kernel_, hint(), operands, query).Run(query.draws, execution);
}

}  // namespace steelyard::gp
