#include "core/analysis/predict/formula_predictor.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include "core/base/text.h"

namespace steelyard {
namespace {

absl::StatusOr<Scope> ScopeWithDerived(const Model& model) {
  Scope scope = model.scope();
  for (const v1::NamedFormula& derived : model.spec().derived()) {
    const Key key = Key(model.spec().source()) / "derived" / derived.name();
    ASSIGN_OR_RETURN(Formula formula, key.Parse(derived.formula()));
    scope.definitions.try_emplace(derived.name(), std::move(formula));
  }
  return scope;
}

absl::StatusOr<KeptRows> RowsToRead(const Model& model, const Formula& formula, const Scope& scope,
                                    std::span<const size_t> terms) {
  Graph graph;
  const absl::Status without_table = Binder(graph, scope).Bind(formula).status();
  if (without_table.ok()) {
    return KeptRows::All("none", std::make_shared<const Table>(Table{{{"", {0.0}}}}));
  }
  std::optional<KeptRows> found;
  absl::Status first_failure;
  for (const size_t term : terms) {
    const std::string& name = model.term_tables(term).data;
    if (name.empty() || (found && found->name == name)) continue;
    KeptRows rows = model.KeptRowsOf(name);
    const absl::Status bound = rows.MakeBinder(graph, scope).Bind(formula).status();
    first_failure.Update(bound);
    if (!bound.ok()) continue;
    if (found) {
      return BadInput("the formula could read table ", Quoted(found->name), " or table ",
                      Quoted(name), ": name the term whose data it is to read");
    }
    found = std::move(rows);
  }
  if (found) return *std::move(found);
  return first_failure.ok() ? without_table : first_failure;
}

}  // namespace

absl::StatusOr<Predictor> MakeFormulaPredictor(const Model& model, const std::string& formula,
                                               const KeptRows* inputs,
                                               std::span<const size_t> terms,
                                               const Execution& execution) {
  const Key key = Key(v1::SourceMap::default_instance()) / "formula";
  ASSIGN_OR_RETURN(const Formula parsed, key.Parse(formula));
  ASSIGN_OR_RETURN(const Scope scope, ScopeWithDerived(model));
  ASSIGN_OR_RETURN(KeptRows chosen,
                   inputs != nullptr ? *inputs : RowsToRead(model, parsed, scope, terms));
  const auto rows = std::make_shared<const KeptRows>(std::move(chosen));
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId root, rows->MakeBinder(graph, scope).Bind(parsed));
  RETURN_IF_ERROR(rows->CheckCells(graph, {{root}}, key));
  std::vector<size_t> columns;
  for (const NodeId leaf : ColumnsOf(graph, {{root}})) columns.push_back(graph[leaf].index);
  std::ranges::sort(columns);
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  ASSIGN_OR_RETURN(RowFunction built,
                   RowFunction::Build(std::move(graph), {{root}}, rows->rows(), execution));
  const auto function = std::make_shared<const RowFunction>(std::move(built));

  Predictor predictor{.rows = rows->indices.size()};
  predictor.places = [rows, columns] { return SelectCells(*rows->table, columns, rows->indices); };
  predictor.at = [rows, function, reads_rows = !columns.empty()](
                     std::span<const double> point, std::span<Random> streams,
                     const Execution& threads) -> absl::StatusOr<Prediction> {
    std::vector<double> values(function->rows());
    function->Evaluate(point, {{values.data()}}, threads);
    const auto bad =
        std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
    if (bad == values.end()) return Prediction::Certain(values, streams.size());
    return BadInput("the formula is ", std::isnan(*bad) ? "undefined (NaN)" : Cat(*bad),
                    reads_rows ? " for " + rows->Name(rows->indices[bad - values.begin()]) : "");
  };
  return predictor;
}

}  // namespace steelyard
