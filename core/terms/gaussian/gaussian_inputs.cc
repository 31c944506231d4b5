#include "core/terms/gaussian/gaussian_inputs.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "absl/container/flat_hash_set.h"
#include "core/gp/kernels/kernel.h"
#include "core/gp/linear/timeline.h"

namespace steelyard {

absl::Status CheckFinite(std::span<const double> values, const KeptRows& rows, const Key& key) {
  const auto bad = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
  if (bad == values.end()) return absl::OkStatus();
  return key.Error("is ", std::isnan(*bad) ? "undefined (NaN)" : Cat(*bad), " for ",
                   rows.Name(rows.indices[bad - values.begin()]));
}

absl::StatusOr<BoundInputs> BindInputs(Graph& graph, const v1::GaussianTerm& spec,
                                       const KeptRows& rows, const TermScope& term,
                                       const Execution& execution) {
  if (static_cast<size_t>(spec.x_size()) > gp::kMostInputs) {
    return OverLimit((term.key / "x").place(), ": a kernel may have at most ", gp::kMostInputs,
                     " inputs");
  }
  const auto bind = [&](const std::string& field,
                        const std::string& formula) -> absl::StatusOr<NodeId> {
    ASSIGN_OR_RETURN(const NodeId node, term.Bind(graph, field, formula, &rows));
    if (graph[node].varies_by_point()) return node;
    const std::vector<double> values = EvaluateColumn(graph, node, rows.rows(), execution);
    RETURN_IF_ERROR(execution.status());
    RETURN_IF_ERROR(CheckFinite(values, rows, term.key / field));
    return node;
  };
  BoundInputs inputs;
  for (int i = 0; i < spec.x_size(); ++i) {
    ASSIGN_OR_RETURN(inputs.coordinates.emplace_back(), bind(Cat("x[", i, "]"), spec.x(i)));
  }
  if (!spec.scale().empty()) {
    ASSIGN_OR_RETURN(inputs.scale, bind("scale", spec.scale()));
  }
  return inputs;
}

absl::StatusOr<Levels> FindGroups(const v1::GaussianTerm& spec,
                                  std::span<const KeptRows* const> tables, const TermScope& term,
                                  const Execution& execution) {
  return FindLevels(term.key / "groups", spec.groups(), tables, term.scope, "a group",
                    std::numeric_limits<uint32_t>::max(), execution);
}

// The rows are sorted by the columns that the input reads, and first by those with fewest values.
std::vector<uint32_t> OrderOfFewRuns(const Graph& graph, NodeId input, const KeptRows& rows) {
  struct SortKey {
    std::vector<double> values;
    size_t distinct;
  };
  std::vector<SortKey> keys;
  for (const NodeId column : ColumnsOf(graph, {{input}})) {
    std::vector<double> values = EvaluateColumn(graph, column, rows.rows());
    std::ranges::replace_if(values, [](double value) { return std::isnan(value); }, kInfinity);
    const size_t distinct = absl::flat_hash_set<double>(values.begin(), values.end()).size();
    keys.push_back({std::move(values), distinct});
  }
  std::ranges::stable_sort(keys, std::greater(), &SortKey::distinct);
  std::vector<uint32_t> order = gp::AllRows(rows.indices.size());
  for (const SortKey& key : keys) {
    std::ranges::stable_sort(order, {}, [&](uint32_t row) { return key.values[row]; });
  }
  return order;
}

}  // namespace steelyard
