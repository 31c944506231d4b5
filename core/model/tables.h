// The tables of a model: uploaded or simulated, and cut by their `where`.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/parallel.h"
#include "core/formula/language/binder.h"
#include "core/formula/runtime/columns.h"
#include "core/model/key.h"
#include "core/model/limits.h"

namespace steelyard {

namespace v1 {
class ModelSpec;
class TableSpec;
}  // namespace v1

// Uploaded tables, by id.
using TableMap = std::map<std::string, std::shared_ptr<const Table>, std::less<>>;

struct KeptRows {
  // All the rows of a table.
  static KeptRows All(std::string name, std::shared_ptr<const Table> table);

  Rows rows() const { return {table.get(), indices}; }
  // A row of the table, as in "table 'observed', data.csv:17".
  std::string Name(size_t row) const;
  Binder MakeBinder(Graph& graph, const Scope& scope) const {
    return {graph, scope, table.get(), name};
  }

  // Fails at the first empty or non-numeric cell that `roots` read.
  absl::Status CheckCells(const Graph& graph, std::span<const NodeId> roots,
                          const Key& reader) const;

  // A formula of columns alone, whose cells are checked and whose values are never NaN.
  // `role` is as in "an axis".
  absl::StatusOr<std::vector<double>> Evaluate(const Key& key, const std::string& formula,
                                               const Scope& scope, std::string_view role,
                                               const Execution& execution) const;

  // Keeps only the rows for which a `where` holds, if there is one.
  absl::Status Cut(const std::string& where, const Key& key, const Scope& scope,
                   const Execution& execution);

  std::string name;
  std::shared_ptr<const Table> table;
  // Increasing.
  std::vector<uint32_t> indices = {};
  size_t cut = 0;
};

// The tables whose rows a term reads, by name.
struct TermTables {
  // Empty if it has none.
  std::string data;
  std::vector<std::string> banks = {};
  // The data are random draws too, whose number limits the answer as a bank's does.
  bool data_are_samples = false;
};

// Loads each table when it is first asked for, while a model is built. It refers to all that it is
// made from.
class TableLoader {
 public:
  // `definitions` has the model's library and definitions, and no parameters.
  TableLoader(const v1::ModelSpec& spec, std::span<const TermTables> terms,
              const Scope& definitions, const TableMap& uploads, const Execution& execution,
              const ModelLimits& limits);

  // `user` is the key that names the table.
  absl::StatusOr<const KeptRows*> Load(const std::string& name, const Key& user);

  // Each table of a term, once.
  absl::StatusOr<std::vector<const KeptRows*>> LoadTermTables();

  size_t simulated_bytes() const { return simulated_bytes_; }

 private:
  absl::StatusOr<KeptRows> Read(const v1::TableSpec& table, const Key& key);

  const v1::ModelSpec& spec_;
  std::span<const TermTables> terms_;
  const Scope& definitions_;
  const TableMap& uploads_;
  const Execution& execution_;
  const ModelLimits& limits_;
  std::map<std::string, KeptRows> loaded_;
  size_t simulated_bytes_ = 0;
};

// The rows, among `rows`, for which a bound `where` holds.
std::vector<uint32_t> RowsWhere(const Graph& graph, NodeId where, const Rows& rows,
                                const Execution& execution);

}  // namespace steelyard
