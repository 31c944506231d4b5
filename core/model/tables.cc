#include "core/model/tables.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/base/text.h"
#include "core/model/cells.h"
#include "core/model/scopes.h"
#include "core/model/simulation.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {

KeptRows KeptRows::All(std::string name, std::shared_ptr<const Table> table) {
  KeptRows all{.name = std::move(name), .table = std::move(table)};
  all.indices.resize(all.table->rows());
  std::iota(all.indices.begin(), all.indices.end(), 0);
  return all;
}

std::string KeptRows::Name(size_t row) const {
  return Cat("table ", Quoted(name), ", ", table->Locate(row));
}

absl::Status KeptRows::CheckCells(const Graph& graph, std::span<const NodeId> roots,
                                  const Key& reader) const {
  return steelyard::CheckCells(graph, roots, rows(), name, reader);
}

absl::StatusOr<std::vector<double>> KeptRows::Evaluate(const Key& key, const std::string& formula,
                                                       const Scope& scope, std::string_view role,
                                                       const Execution& execution) const {
  ASSIGN_OR_RETURN(const Formula parsed, key.Parse(formula));
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId root, MakeBinder(graph, scope).BindColumns(parsed, role));
  RETURN_IF_ERROR(CheckCells(graph, {{root}}, key));
  std::vector<double> values = EvaluateColumn(graph, root, rows(), execution);
  RETURN_IF_ERROR(execution.status());
  const auto bad = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  if (bad == values.end()) return values;
  return key.Error("is undefined (NaN) for ", Name(indices[bad - values.begin()]));
}

absl::Status KeptRows::Cut(const std::string& where, const Key& key, const Scope& scope,
                           const Execution& execution) {
  if (where.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Formula formula, key.Parse(where));
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId holds, MakeBinder(graph, scope).Bind(formula));
  RETURN_IF_ERROR(CheckEncoding(graph, {{holds}}, rows(), name, key));
  indices = RowsWhere(graph, holds, rows(), execution);
  cut = table->rows() - indices.size();
  return absl::OkStatus();
}

std::vector<uint32_t> RowsWhere(const Graph& graph, NodeId where, const Rows& rows,
                                const Execution& execution) {
  const std::vector<double> holds = EvaluateColumn(graph, where, rows, execution);
  std::vector<uint32_t> kept;
  for (size_t i = 0; i < holds.size(); ++i) {
    if (holds[i] != 0 && !std::isnan(holds[i])) kept.push_back(rows.indices[i]);
  }
  return kept;
}

TableLoader::TableLoader(const v1::ModelSpec& spec, std::span<const TermTables> terms,
                         const Scope& definitions, const TableMap& uploads,
                         const Execution& execution, const ModelLimits& limits)
    : spec_(spec),
      terms_(terms),
      definitions_(definitions),
      uploads_(uploads),
      execution_(execution),
      limits_(limits) {}

absl::StatusOr<const KeptRows*> TableLoader::Load(const std::string& name, const Key& user) {
  if (const auto known = loaded_.find(name); known != loaded_.end()) return &known->second;
  if (name.empty()) return user.Error("needs the name of a table");
  const auto table = std::ranges::find(spec_.tables(), name, &v1::TableSpec::name);
  if (table == spec_.tables().end()) {
    std::vector<std::string> names;
    for (const v1::TableSpec& known : spec_.tables()) names.push_back(known.name());
    return user.Error("there is no table ", Quoted(name), Suggestion(name, names));
  }
  ASSIGN_OR_RETURN(KeptRows kept, Read(*table, Key(spec_.source()) / "tables" / name));
  RETURN_IF_ERROR(execution_.status());
  return &(loaded_[name] = std::move(kept));
}

absl::StatusOr<std::vector<const KeptRows*>> TableLoader::LoadTermTables() {
  std::vector<const KeptRows*> tables;
  for (size_t i = 0; i < terms_.size(); ++i) {
    std::vector<std::string> names = terms_[i].banks;
    names.insert(names.begin(), terms_[i].data);
    std::erase(names, "");
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const KeptRows* kept,
                       Load(name, Key(spec_.source()) / "terms" / spec_.terms(i).name()));
      if (std::ranges::count(tables, kept) == 0) tables.push_back(kept);
    }
  }
  return tables;
}

absl::StatusOr<KeptRows> TableLoader::Read(const v1::TableSpec& table, const Key& key) {
  ModelLimits left = limits_;
  left.bytes -= std::min(left.bytes, simulated_bytes_);
  const auto truths = [&] {
    v1::ModelSpec spec = spec_;
    const auto is_bank = [&](const TermTables& term) {
      return std::ranges::count(term.banks, table.name()) > 0;
    };
    // A shifted bank would no longer be the one that log_proposal describes.
    if (std::ranges::any_of(terms_, is_bank)) spec.clear_truth();
    return ScopeOfTruths(spec, definitions_);
  };
  if (table.has_simulation()) {
    ASSIGN_OR_RETURN(Table drawn, Simulate(table, key, truths(), execution_, left));
    simulated_bytes_ += drawn.bytes();
    KeptRows kept = KeptRows::All(table.name(), std::make_shared<const Table>(std::move(drawn)));
    kept.cut = table.simulation().rows() - kept.indices.size();
    return kept;
  }
  if (!table.has_id()) return key.Error("needs the id of an uploaded table, or a simulation");
  const auto upload = uploads_.find(table.id());
  if (upload == uploads_.end())
    return absl::NotFoundError(Cat(key.place(), ": no table has the id ", Quoted(table.id())));
  if (upload->second->rows() >= std::numeric_limits<int32_t>::max())
    return OverLimit(key.place(), ": has 2^31 rows or more");

  const Scope scope = HasDraws(table) ? truths() : ScopeOfConstants(spec_, definitions_);
  if (!table.columns().empty()) {
    const size_t added = sizeof(double) * upload->second->rows() * (table.columns_size() + 1);
    const size_t bytes = upload->second->bytes() + added;
    if (bytes > left.bytes) {
      return OverLimit(key.place(), ": with its `columns` it needs ", FormatBytes(bytes),
                       ", but only ", FormatBytes(left.bytes), " may be used");
    }
    simulated_bytes_ += bytes;
    return AddColumns(table, key, scope, *upload->second, execution_);
  }
  KeptRows kept = KeptRows::All(table.name(), upload->second);
  RETURN_IF_ERROR(kept.Cut(table.where(), key / "where", scope, execution_));
  return kept;
}

}  // namespace steelyard
