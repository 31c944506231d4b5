#include "core/model/term.h"

#include <cmath>

#include "core/base/text.h"

namespace steelyard {

double Term::LogLikelihood(std::span<const double> point) const {
  Evaluation one{point};
  AddTo({&one, 1}, 1, {});
  return one.value;
}

absl::StatusOr<Predictor> Term::MakePredictor(const v1::PredictOptions&, const KeptRows*,
                                              const Execution&) const {
  return BadInput("the term predicts nothing");
}

void SinglePointTerm::AddTo(std::span<Evaluation> evaluations, double weight,
                            const Execution& execution) const {
  for (auto& [point, gradient, value] : evaluations) {
    if (std::isfinite(value)) value += weight * Evaluate(point, weight, gradient, execution);
  }
}

absl::StatusOr<const KeptRows*> TermContext::Load(std::string_view field,
                                                  const std::string& table) const {
  ASSIGN_OR_RETURN(const KeptRows* kept, tables.Load(table, key / field));
  if (!kept->indices.empty()) return kept;
  return (key / field)
      .Error("table ", Quoted(table), " has no rows",
             kept->cut == 0 ? "" : Cat(": its `where` cuts all ", kept->cut));
}

absl::StatusOr<NodeId> TermScope::Bind(Graph& graph, std::string_view field,
                                       const std::string& formula, const KeptRows* kept) const {
  ASSIGN_OR_RETURN(const Formula parsed, (key / field).Parse(formula));
  if (kept == nullptr) return Binder(graph, scope).Bind(parsed);
  ASSIGN_OR_RETURN(const NodeId root, kept->MakeBinder(graph, scope).Bind(parsed));
  RETURN_IF_ERROR(kept->CheckCells(graph, {{root}}, key / field));
  return root;
}

absl::StatusOr<RowFunction> TermContext::Stage(Graph graph, std::span<const NodeId> outputs,
                                               const Rows& rows) const {
  absl::StatusOr<RowFunction> function =
      RowFunction::Build(std::move(graph), outputs, rows, execution, limits.bytes);
  RETURN_IF_ERROR(At(key.place(), function.status()));
  return function;
}

}  // namespace steelyard
