// The summary of a set of chains, whoever made them.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/parallel.h"
#include "core/infer/diagnostics/diagnostics.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

// A view of equally long chains, each row after row.
struct DrawTable {
  std::vector<std::string> columns = {};
  // The first columns are the sampler's statistics, and the last are derived values.
  size_t statistics = 0;
  size_t derived = 0;
  size_t walkers = 1;
  std::vector<std::span<const double>> chains = {};

  ChainShape shape() const {
    return {chains.size(), chains.front().size() / columns.size() / walkers, walkers};
  }

  // A column's values, chain after chain.
  std::vector<double> Gather(size_t column) const;
  // Empty if the sampler does not report it.
  std::vector<double> Statistic(std::string_view name) const;
};

// Fills in the counts of draws and divergences, and one entry for each column but the statistics.
v1::FitSummary SummarizeDraws(const DrawTable& draws, const Execution& execution);

}  // namespace steelyard
