#include "core/analysis/summary.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

namespace steelyard {
namespace {

// Enough to keep a large machine busy.
constexpr size_t kLeastTasks = 32;
// The columns that one task copies fit a core's own cache.
constexpr size_t kMostValuesTogether = 64 << 10;

// Moves each value by whole periods to within half a period of the mean direction, and then all
// together so that their mean lies from `low` to `high`.
void Unwrap(double low, double high, std::vector<double>& values) {
  const double period = high - low, to_angle = 2 * std::numbers::pi / period;
  std::complex<double> sum;
  for (const double value : values) sum += std::polar(1.0, (value - low) * to_angle);
  const double direction = low + std::arg(sum) / to_angle;
  for (double& value : values) value += period * std::round((direction - value) / period);
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / values.size();
  for (double& value : values) value -= period * std::floor((mean - low) / period);
}

void Record(const Diagnostics& found, const ChainShape& shape, v1::ParameterSummary& entry) {
  entry.set_mean(found.mean);
  entry.set_sd(found.sd);
  entry.set_median(found.median);
  entry.set_q05(found.q05);
  entry.set_q95(found.q95);
  entry.set_hdi_low(found.hdi_low);
  entry.set_hdi_high(found.hdi_high);
  entry.set_mcse_mean(found.mcse_mean);
  entry.set_mcse_sd(found.mcse_sd);
  entry.set_ess_bulk(found.ess_bulk);
  entry.set_ess_tail(found.ess_tail);
  entry.set_r_hat(found.r_hat);
  if (shape.walkers > 1) {
    entry.set_autocorrelation_time(shape.size() * std::pow(found.mcse_mean / found.sd, 2));
  }
}

}  // namespace

std::span<const double> DrawTable::Parameters(size_t row) const {
  const size_t per_chain = chains.front().size() / columns.size();
  return chains[row / per_chain].subspan(row % per_chain * columns.size() + statistics,
                                         columns.size() - statistics - derived);
}

std::vector<std::vector<double>> DrawTable::Gather(size_t first, size_t count) const {
  std::vector<std::vector<double>> gathered(count, std::vector<double>(shape().size()));
  size_t row = 0;
  for (const std::span<const double> rows : chains) {
    for (size_t i = first; i < rows.size(); i += columns.size(), ++row) {
      for (size_t k = 0; k < count; ++k) gathered[k][row] = rows[i + k];
    }
  }
  for (size_t k = 0; k < count; ++k) {
    if (const auto circle = circles.find(first + k); circle != circles.end())
      Unwrap(circle->second.first, circle->second.second, gathered[k]);
  }
  return gathered;
}

std::vector<double> DrawTable::Statistic(std::string_view name) const {
  const size_t column = std::ranges::find(columns, name) - columns.begin();
  return column < statistics ? Gather(column) : std::vector<double>();
}

v1::FitSummary SummarizeDraws(const DrawTable& draws, const Execution& execution) {
  const ChainShape shape = draws.shape();
  v1::FitSummary summary;
  summary.set_chains(shape.chains);
  summary.set_draws(shape.draws);
  const std::vector<double> divergent = draws.Statistic("divergent__");
  summary.set_divergences(std::ranges::count_if(divergent, [](double flag) { return flag > 0; }));
  // A move on a stand-in, or a jump, takes no leapfrog step on the posterior.
  const size_t stand_in_moves = std::ranges::count(draws.Statistic("n_leapfrog__"), 0);
  if (!divergent.empty())
    summary.set_nuts_transitions(
        std::max<int64_t>(divergent.size() - stand_in_moves, summary.divergences()));
  for (size_t column = draws.statistics; column < draws.columns.size(); ++column) {
    v1::ParameterSummary& entry = *summary.add_parameters();
    entry.set_name(draws.columns[column]);
    entry.set_derived(column + draws.derived >= draws.columns.size());
    entry.set_periodic(draws.circles.contains(column));
  }

  const Diagnostician diagnostician(shape);
  const size_t size = summary.parameters_size();
  // Neighbouring columns share their cache lines, so a wide table is read several at a time.
  const size_t together =
      std::max<size_t>(1, std::min(size / kLeastTasks, kMostValuesTogether / (shape.size() + 1)));
  execution.For(DivideUp(size, together), [&](size_t task) {
    size_t index = task * together;
    for (const auto& values :
         draws.Gather(draws.statistics + index, std::min(together, size - index)))
      Record(diagnostician.Diagnose(values), shape, *summary.mutable_parameters(index++));
  });
  return summary;
}

}  // namespace steelyard
