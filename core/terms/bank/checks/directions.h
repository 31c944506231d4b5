// The data beside the reweighted banks, along some formulas of the columns of both.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/terms/bank/checks/bank_checks.h"
#include "core/terms/bank/checks/interleaving.h"
#include "core/terms/checks/counts.h"

namespace steelyard {

// The same formulas, free of parameters, as one table has them.
struct DirectionFormulas {
  Graph graph = {};
  std::vector<NodeId> roots = {};
};

struct Direction {
  std::string name;
  // For each datum.
  std::vector<double> values = {};
  // For the whole sample, and then for each stratum if those are told apart.
  std::vector<Interleaving> interleavings = {};
  // Bins that hold about equally many data, from -inf to inf.
  std::vector<double> edges = {};
  std::vector<Tally> tallies = {};
};

// `formulas` are for the data and then for each bank. `strata` is empty, or has the group of each
// datum. `weights` are those at the best point.
std::vector<Direction> MeasureDirections(const BankAndData& term,
                                         std::span<const std::string> names,
                                         std::span<const DirectionFormulas> formulas,
                                         std::span<const uint32_t> strata,
                                         const GroupWeights& weights, const CheckContext& context);

}  // namespace steelyard
