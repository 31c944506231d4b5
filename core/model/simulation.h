#pragma once

#include <set>
#include <vector>

#include "core/base/parallel.h"
#include "core/base/table.h"
#include "core/formula/language/scope.h"
#include "core/model/key.h"
#include "core/model/limits.h"
#include "core/model/tables.h"

namespace steelyard {

namespace v1 {
class TableSpec;
}

// Draws a simulated table, and keeps the rows that pass its `where`.
//
// A column's random numbers depend only on the seed, the row, and the names of the table and
// the column. So two tables with one seed are independent, a longer table begins with the
// shorter one, and a new column leaves the others as they were.
absl::StatusOr<Table> Simulate(const v1::TableSpec& spec, const Key& key, const Scope& truths,
                               const Execution& execution, const ModelLimits& limits);

// Some rows of a simulation, drawn afresh, with how they were drawn.
struct SimulationSample {
  // Both are empty for a column that a formula gives.
  struct Draw {
    // For each row, given the columns before.
    std::vector<double> log_density;
    // The columns that it depends on. `row` counts as the one past the last.
    std::set<size_t> reads;
  };

  // Before `where`, and the rows that pass it.
  Table table;
  std::vector<uint32_t> kept;
  // For each column.
  std::vector<Draw> draws;
};

absl::StatusOr<SimulationSample> SampleSimulation(const v1::TableSpec& spec, const Key& key,
                                                  const Scope& truths, size_t rows);

// Whether some line of an uploaded table's `columns` draws random numbers.
bool HasDraws(const v1::TableSpec& spec);

// An uploaded table with the columns that its spec adds, cut by its `where`. The lines draw what
// they would in a simulated table. They may read bad cells only in rows that are cut.
absl::StatusOr<KeptRows> AddColumns(const v1::TableSpec& spec, const Key& key, const Scope& scope,
                                    const Table& upload, const Execution& execution);

}  // namespace steelyard
