#include "core/analysis/summary.h"

#include <algorithm>
#include <cmath>

namespace steelyard {

std::vector<double> DrawTable::Gather(size_t column) const {
  std::vector<double> values;
  values.reserve(shape().size());
  for (const std::span<const double> rows : chains) {
    for (size_t i = column; i < rows.size(); i += columns.size()) values.push_back(rows[i]);
  }
  return values;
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
  summary.set_divergences(
      std::ranges::count_if(draws.Statistic("divergent__"), [](double flag) { return flag > 0; }));
  for (size_t column = draws.statistics; column < draws.columns.size(); ++column) {
    v1::ParameterSummary& entry = *summary.add_parameters();
    entry.set_name(draws.columns[column]);
    entry.set_derived(column + draws.derived >= draws.columns.size());
  }

  const Diagnostician diagnostician(shape);
  execution.For(summary.parameters_size(), [&](size_t index) {
    const Diagnostics found = diagnostician.Diagnose(draws.Gather(draws.statistics + index));
    v1::ParameterSummary& entry = *summary.mutable_parameters(index);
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
  });
  return summary;
}

}  // namespace steelyard
