// Whether a reweighted bank looks like the data, covers them, and was drawn as the model says.
#pragma once

#include <span>
#include <vector>

#include "core/terms/bank/grouped_sum.h"

namespace steelyard {

// A column to draw and check the rows along, beside the grid's axes.
struct ShownColumn {
  Axis axis;
  const Column* of_data;
  const Column* of_bank;
};

// What the checks read of a term.
struct BankAndData {
  const GroupedSum& sum;
  const TermScope& scope;
  // The data in the likelihood, and those that are left out for want of bank rows.
  const KeptRows& data;
  const KeptRows& uncovered;
};

absl::StatusOr<std::vector<Finding>> CheckBinned(const BankAndData& term,
                                                 const CheckContext& context);

// `strata` has the group of each datum.
absl::StatusOr<std::vector<Finding>> CheckUnbinned(const BankAndData& term,
                                                   std::span<const ShownColumn> columns,
                                                   std::span<const uint32_t> strata,
                                                   const CheckContext& context);

// For each event, the row of one of its samples, drawn by weight. If the model is right, these are
// distributed as the events' true values are.
std::vector<uint32_t> DrawSamples(const GroupedSum& events, const CheckContext& context);

}  // namespace steelyard
