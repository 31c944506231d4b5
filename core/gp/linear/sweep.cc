#include "core/gp/linear/sweep.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/gp/denormals.h"
#include "core/gp/normal.h"

namespace steelyard::gp {
namespace {

// The rows from `first` on, by their inputs.
std::vector<uint32_t> RowsInOrder(std::span<const double> inputs, size_t first) {
  std::vector<uint32_t> rows(inputs.size() - first);
  std::iota(rows.begin(), rows.end(), first);
  if (std::ranges::is_sorted(inputs.subspan(first))) return rows;
  // Keys beside their rows spare a cache miss on each comparison.
  std::vector<std::pair<double, uint32_t>> keyed;
  keyed.reserve(rows.size());
  for (const uint32_t row : rows) keyed.emplace_back(inputs[row], row);
  std::ranges::sort(keyed);
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = keyed[i].second;
  return rows;
}

}  // namespace

Timeline::Timeline(std::span<const double> inputs, std::span<const uint32_t> first_in_order)
    : order(inputs.size()), steps(RoundUp(inputs.size(), kTileSteps)) {
  const std::vector<uint32_t> rest = RowsInOrder(inputs, first_in_order.size());
  const auto input = [&](uint32_t row) { return inputs[row]; };
  std::ranges::merge(first_in_order, rest, order.begin(), {}, input, input);
  for (size_t i = 0; i + 1 < order.size(); ++i) steps[i] = input(order[i + 1]) - input(order[i]);
}

StateLayout LayoutOf(const Kernel& kernel) {
  StateLayout layout{.blocks = kernel.products.size()};
  for (const Product& product : kernel.products) {
    layout.block_size = std::max(layout.block_size, product.states());
  }
  return layout;
}

size_t Sweep::WorkSize(StateLayout layout, size_t rows) {
  const size_t state = StateDoubles(layout.states());
  return 2 * (layout.blocks + layout.tile_doubles() + kTileSteps + state) +
         kTileSteps * (RecordDoubles(layout.states()) + state) + DivideUp(rows, kTileSteps) * state;
}

Sweep::Sweep(const Kernel& kernel, const Timeline& timeline, const Operands& operands)
    : kernel_(kernel),
      timeline_(timeline),
      operands_(operands),
      layout_(LayoutOf(kernel)),
      tiles_(DivideUp(timeline.order.size(), kTileSteps)),
      state_size_(StateDoubles(layout_.states())),
      workspace_(WorkSize(layout_, timeline.order.size())),
      amplitudes_(workspace_.Take(layout_.blocks)),
      transitions_(workspace_.TakeZeros(layout_.tile_doubles())),
      residuals_(workspace_.Take(kTileSteps)),
      variances_(workspace_.Take(kTileSteps)),
      records_(workspace_.Take(kTileSteps * RecordDoubles(layout_.states()))),
      checkpoints_(workspace_.Take(tiles_ * state_size_)) {
  for (size_t block = 0; block < layout_.blocks; ++block) {
    amplitudes_[block] = operands.arguments[kernel.products[block].amplitude];
  }
}

std::span<const uint32_t> Sweep::Rows(size_t tile) const {
  const std::span<const uint32_t> rest = std::span(timeline_.order).subspan(tile * kTileSteps);
  return rest.first(std::min(kTileSteps, rest.size()));
}

std::span<const double> Sweep::Steps(size_t tile) const {
  return std::span(timeline_.steps).subspan(tile * kTileSteps, Rows(tile).size());
}

RowTile Sweep::RunTile(size_t tile, double* state, double* records) {
  const std::span<const uint32_t> rows = Rows(tile);
  for (size_t i = 0; i < rows.size(); ++i) {
    residuals_[i] = operands_.residuals[rows[i]];
    variances_[i] = operands_.variances[rows[i]];
  }
  FillTransitions(kernel_, operands_.arguments, layout_, Steps(tile), transitions_.data());
  const RowTile row_tile{layout_, rows.size(), amplitudes_.data(), transitions_.data()};
  RunForward(row_tile, {state, residuals_.data(), variances_.data(), records});
  return row_tile;
}

Likelihood Sweep::Forward(bool will_go_back, const Execution& execution, std::span<double> white) {
  const FlushDenormals flush;
  const std::span<double> state = workspace_.TakeZeros(state_size_);
  const double prior = kernel_.AtZero(operands_.arguments);
  double log_value = 0;
  for (size_t tile = 0; tile < tiles_; ++tile) {
    if (execution.stopped()) return {};
    if (will_go_back) std::ranges::copy(state, &checkpoints_[tile * state_size_]);
    RunTile(tile, state.data(), nullptr);
    const std::span<const uint32_t> rows = Rows(tile);
    for (size_t i = 0; i < rows.size(); ++i) {
      const double whole = prior + operands_.variances[rows[i]];
      if (!IsSoundPivot(variances_[i], whole) && whole != kInfinity)
        return {.singular_row = rows[i]};
    }
    for (size_t i = 0; !white.empty() && i < rows.size(); ++i) {
      white[rows[i]] = residuals_[i] / std::sqrt(variances_[i]);
    }
    log_value +=
        IndependentLogDensity(residuals_.first(rows.size()), variances_.first(rows.size()));
  }
  return {log_value};
}

std::span<const double> Sweep::Backward(bool with_states, const Execution& execution,
                                        absl::FunctionRef<void(const Finished&)> visit) {
  const FlushDenormals flush;
  const BackwardPass pass{
      .state = workspace_.TakeZeros(state_size_).data(),
      .records = records_.data(),
      .residuals = residuals_.data(),
      .variances = variances_.data(),
      .transitions = workspace_.TakeZeros(layout_.tile_doubles()).data(),
      .amplitudes = workspace_.TakeZeros(layout_.blocks).data(),
      .states = with_states ? workspace_.Take(kTileSteps * state_size_).data() : nullptr};
  for (size_t tile = tiles_; tile-- > 0 && !execution.stopped();) {
    const RowTile row_tile = RunTile(tile, &checkpoints_[tile * state_size_], records_.data());
    RunBackward(row_tile, pass);
    visit({Rows(tile), Steps(tile), row_tile, pass});
  }
  return {pass.amplitudes, layout_.blocks};
}

}  // namespace steelyard::gp
