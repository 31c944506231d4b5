// The summary of a set of chains, whoever made them.
#pragma once

#include <cstddef>
#include <map>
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
  // The ends of each periodic column's range.
  std::map<size_t, std::pair<double, double>> circles = {};

  ChainShape shape() const {
    return {chains.size(), chains.front().size() / columns.size() / walkers, walkers};
  }

  // The parameters of one row, counted chain after chain.
  std::span<const double> Parameters(size_t row) const;
  // The values of some neighbouring columns, or of one, chain after chain. Those of a periodic one
  // are unwrapped about their mean direction.
  std::vector<std::vector<double>> Gather(size_t first, size_t count) const;
  std::vector<double> Gather(size_t column) const { return std::move(Gather(column, 1).front()); }
  // Empty if the sampler does not report it.
  std::vector<double> Statistic(std::string_view name) const;
};

// Fills in the counts of draws and divergences, and one entry for each column but the statistics.
v1::FitSummary SummarizeDraws(const DrawTable& draws, const Execution& execution);

}  // namespace steelyard
