#include "core/gp/linear/kalman_filter.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/gp/denormals.h"
#include "core/gp/normal.h"

namespace steelyard::gp {

StateLayout LayoutOf(const Kernel& kernel) {
  StateLayout layout{.blocks = kernel.products.size()};
  for (const Product& product : kernel.products) {
    layout.block_size = std::max(layout.block_size, product.states());
  }
  return layout;
}

size_t KalmanFilter::WorkSize(StateLayout layout, size_t rows, size_t lanes) {
  const size_t state = StateDoubles(layout.states());
  return 2 * (lanes * (layout.blocks + state) + layout.tile_doubles() + 2 * kTileSteps) +
         kTileSteps * (RecordDoubles(layout.states()) + state) +
         DivideUp(rows, kTileSteps) * lanes * state;
}

KalmanFilter::KalmanFilter(const Kernel& kernel, const Timeline& timeline, const Operands& operands)
    : kernel_(kernel),
      timeline_(timeline),
      operands_(operands),
      layout_(LayoutOf(kernel)),
      tiles_(DivideUp(timeline.order.size(), kTileSteps)),
      state_size_(timeline.lanes * StateDoubles(layout_.states())),
      workspace_(WorkSize(layout_, timeline.order.size(), timeline.lanes)),
      amplitudes_(workspace_.Take(layout_.blocks)),
      transitions_(workspace_.TakeZeros(layout_.tile_doubles())),
      residuals_(workspace_.Take(kTileSteps)),
      variances_(workspace_.Take(kTileSteps)),
      scales_(workspace_.Take(operands.inputs.scales.empty() ? 0 : kTileSteps)),
      records_(workspace_.Take(kTileSteps * RecordDoubles(layout_.states()))),
      checkpoints_(workspace_.Take(tiles_ * state_size_)) {
  for (size_t block = 0; block < layout_.blocks; ++block) {
    amplitudes_[block] = operands.arguments[kernel.products[block].amplitude];
  }
}

std::span<const uint32_t> KalmanFilter::Rows(size_t tile) const {
  const std::span<const uint32_t> rest = std::span(timeline_.order).subspan(tile * kTileSteps);
  return rest.first(std::min(kTileSteps, rest.size()));
}

std::span<const double> KalmanFilter::Steps(size_t tile) const {
  return std::span(timeline_.steps).subspan(tile * kTileSteps, Rows(tile).size());
}

void KalmanFilter::LoadTile(size_t tile) {
  const std::span<const uint32_t> rows = Rows(tile);
  const auto load = [&](std::span<const double> from, double padding, std::span<double> to) {
    if (timeline_.padded) {
      for (size_t i = 0; i < rows.size(); ++i)
        to[i] = rows[i] != Timeline::kPadding ? from[rows[i]] : padding;
    } else {
      for (size_t i = 0; i < rows.size(); ++i) to[i] = from[rows[i]];
    }
  };
  load(operands_.residuals, 0, residuals_);
  load(operands_.variances, kInfinity, variances_);
  if (!scales_.empty()) load(operands_.inputs.scales, 1, scales_);
}

RowTile KalmanFilter::RunTile(size_t tile, double* state, double* records) {
  const std::span<const uint32_t> rows = Rows(tile);
  FillTransitions(kernel_, operands_.arguments, layout_, Steps(tile), transitions_.data());
  const RowTile row_tile{layout_,
                         rows.size(),
                         timeline_.lanes,
                         amplitudes_.data(),
                         transitions_.data(),
                         scales_.empty() ? nullptr : scales_.data()};
  RunForward(row_tile, {state, residuals_.data(), variances_.data(), records});
  return row_tile;
}

Likelihood KalmanFilter::Forward(bool will_go_back, const Execution& execution,
                                 std::span<double> white) {
  const FlushDenormals flush;
  const std::span<double> state = workspace_.TakeZeros(state_size_);
  const double prior = kernel_.AtZero(operands_.arguments);
  const bool scaled = !scales_.empty();
  double log_value = 0;
  for (size_t tile = 0; tile < tiles_; ++tile) {
    if (execution.stopped()) return {};
    if (will_go_back) std::ranges::copy(state, &checkpoints_[tile * state_size_]);
    LoadTile(tile);
    const std::span<const uint32_t> rows = Rows(tile);
    std::array<double, kTileSteps> noise;
    std::ranges::copy(variances_, noise.begin());
    RunTile(tile, state.data(), nullptr);
    for (size_t i = 0; i < rows.size(); ++i) {
      const double whole = noise[i] + (scaled ? prior * scales_[i] * scales_[i] : prior);
      if (!IsSoundPivot(variances_[i], whole) && whole != kInfinity)
        return {.singular_row = rows[i]};
    }
    for (size_t i = 0; timeline_.padded && i < rows.size(); ++i) {
      if (rows[i] != Timeline::kPadding) continue;
      variances_[i] = kNeutralVariance;
      residuals_[i] = 0;
    }
    for (size_t i = 0; !white.empty() && i < rows.size(); ++i) {
      white[rows[i]] = residuals_[i] / std::sqrt(variances_[i]);
    }
    log_value += IndependentLogDensity(residuals_.first(rows.size()), variances_.first(rows.size()),
                                       operands_.log_det);
  }
  return {log_value};
}

std::span<const double> KalmanFilter::Backward(bool with_states, const Execution& execution,
                                               absl::FunctionRef<void(const Finished&)> visit) {
  const FlushDenormals flush;
  const BackwardPass pass{
      .state = workspace_.TakeZeros(state_size_).data(),
      .records = records_.data(),
      .log_det = operands_.log_det,
      .residuals = residuals_.data(),
      .variances = variances_.data(),
      .scales = workspace_.Take(scales_.size()).data(),
      .transitions = workspace_.TakeZeros(layout_.tile_doubles()).data(),
      .amplitudes = workspace_.TakeZeros(layout_.blocks * timeline_.lanes).data(),
      .states = with_states ? workspace_.Take(kTileSteps * state_size_).data() : nullptr};
  for (size_t tile = tiles_; tile-- > 0 && !execution.stopped();) {
    LoadTile(tile);
    const RowTile row_tile = RunTile(tile, &checkpoints_[tile * state_size_], records_.data());
    RunBackward(row_tile, pass);
    visit({tile * kTileSteps, Rows(tile), Steps(tile), row_tile, pass});
  }
  return {pass.amplitudes, layout_.blocks * timeline_.lanes};
}

}  // namespace steelyard::gp
