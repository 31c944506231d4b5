#include "core/terms/bank/reweighting.h"

#include <algorithm>
#include <cmath>

#include "core/model/scopes.h"

namespace steelyard {

absl::Status CheckDrawnFrom(const Graph& graph, NodeId log_density, const KeptRows& rows,
                            const Key& key, std::string_view drawn, const Execution& execution) {
  if (graph[log_density].varies_by_point()) return absl::OkStatus();
  const std::vector<double> values = EvaluateColumn(graph, log_density, rows.rows(), execution);
  const auto bad = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
  if (bad == values.end()) return absl::OkStatus();
  return key.Error("is ", *bad, " for ", rows.Name(rows.indices[bad - values.begin()]),
                   ", so it is not the density that ", drawn, " drawn from");
}

absl::StatusOr<NodeId> BindProposal(Graph& graph, const v1::Reweighting& spec, const KeptRows& bank,
                                    const TermContext& context) {
  if (spec.log_proposal().empty() == spec.drawn_at().empty()) {
    return context.key.Error(
        "needs one of `log_proposal`, the density that the bank was drawn from, and `drawn_at`, "
        "the values at which `log_density` is that density");
  }
  if (spec.drawn_at().empty())
    return context.Bind(graph, "log_proposal", spec.log_proposal(), &bank);
  ASSIGN_OR_RETURN(const Scope drawn_at, ScopeAt(context.model, context.scope, spec.drawn_at(),
                                                 context.key / "drawn_at"));
  return TermScope{context.key, drawn_at}.Bind(graph, "log_density", spec.log_density(), &bank);
}

absl::StatusOr<GroupedSum::Source> ReadBank(const v1::Reweighting& spec, const KeptRows& bank,
                                            std::vector<uint32_t> groups,
                                            const TermContext& context) {
  GroupedSum::Source source{&bank, std::move(groups), "log_density - log_proposal"};
  Graph& graph = source.graph;
  ASSIGN_OR_RETURN(const NodeId log_density,
                   context.Bind(graph, "log_density", spec.log_density(), &bank));
  ASSIGN_OR_RETURN(const NodeId log_proposal, BindProposal(graph, spec, bank, context));
  const Key proposal = context.key / (spec.drawn_at().empty() ? "log_proposal" : "drawn_at");
  RETURN_IF_ERROR(CheckDrawnFrom(graph, log_proposal, RowsInBins(bank, source.groups), proposal,
                                 "the bank was", context.execution));
  source.log_weight = graph.Subtract(log_density, log_proposal);
  if (spec.bank_weight().empty()) return source;

  const Key key = context.key / "bank_weight";
  ASSIGN_OR_RETURN(
      const std::vector<double> factors,
      bank.Evaluate(key, spec.bank_weight(), context.scope, "`bank_weight`", context.execution));
  for (size_t i = 0; i < factors.size(); ++i) {
    if (source.groups[i] == kNoGroup) continue;
    if (std::isinf(factors[i]))
      return key.Error("is ", factors[i], " for ", bank.Name(bank.indices[i]));
    if (factors[i] < 0) source.negative.push_back(i);
  }
  ASSIGN_OR_RETURN(const NodeId factor,
                   context.Bind(graph, "bank_weight", spec.bank_weight(), &bank));
  source.log_weight = graph.Add(source.log_weight, Expand(graph, "log(abs(f))", {{"f", factor}}));
  return source;
}

}  // namespace steelyard
