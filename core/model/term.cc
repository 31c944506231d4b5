#include "core/model/term.h"

#include <cmath>

#include "core/base/text.h"

namespace steelyard {

void Term::AddTo(std::span<Evaluation> evaluations, double weight,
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

absl::StatusOr<NodeId> TermContext::Bind(Graph& graph, std::string_view field,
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

RowNames::RowNames(const KeptRows& kept)
    : table_name_(kept.name),
      origins_{.columns = {}, .files = kept.table->files, .origins = kept.table->origins} {}

std::string RowNames::operator()(size_t row) const {
  return Cat("table ", Quoted(table_name_), ", ", Locate(row));
}

}  // namespace steelyard
