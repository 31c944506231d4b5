// Reads the keys that say how much each row of a bank weighs.
#pragma once

#include <string>
#include <vector>

#include "core/terms/bank/grouped_sum.h"

namespace steelyard {

// The density that the bank was drawn from: `log_proposal`, or `log_density` at `drawn_at`.
absl::StatusOr<NodeId> BindProposal(Graph& graph, const v1::Reweighting& spec, const KeptRows& bank,
                                    const TermContext& context);

// The rows of a bank, weighed by bank_weight * exp(log_density - log_proposal). `groups` is for
// each kept row.
absl::StatusOr<GroupedSum::Source> ReadBank(const v1::Reweighting& spec, const KeptRows& bank,
                                            std::vector<uint32_t> groups,
                                            const TermContext& context);

// The rows that were drawn from a density would weigh infinitely much, at every point, wherever it
// vanished. `drawn` is as in "the bank was".
absl::Status CheckDrawnFrom(const Graph& graph, NodeId log_density, const KeptRows& rows,
                            const Key& key, std::string_view drawn, const Execution& execution);

}  // namespace steelyard
