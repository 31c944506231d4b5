// What a Gaussian term's kernel needs of each row: its inputs `x`, its `scale` and its group.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/model/levels.h"
#include "core/model/term.h"

namespace steelyard {

struct BoundInputs {
  // One for each entry of `x`.
  std::vector<NodeId> coordinates = {};
  std::optional<NodeId> scale = std::nullopt;
};

// Those that depend on no parameter must be finite in every row.
absl::StatusOr<BoundInputs> BindInputs(Graph& graph, const v1::GaussianTerm& spec,
                                       const KeptRows& rows, const TermScope& term,
                                       const Execution& execution);

// Fails at the first row where a formula of columns is not finite.
absl::Status CheckFinite(std::span<const double> values, const KeptRows& rows, const Key& key);

// The term must have `groups`.
absl::StatusOr<Levels> FindGroups(const v1::GaussianTerm& spec,
                                  std::span<const KeptRows* const> tables, const TermScope& term,
                                  const Execution& execution);

// The rows in an order in which an input that depends on parameters is likely to have few runs, at
// any point: t - lag[band] has one for each band.
std::vector<uint32_t> OrderOfFewRuns(const Graph& graph, NodeId input, const KeptRows& rows);

}  // namespace steelyard
