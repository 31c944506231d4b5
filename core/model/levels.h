// The distinct values of a formula over the rows of several tables.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/model/tables.h"

namespace steelyard {

struct Levels {
  // As Column::Level gives them: numbers and identifiers in order, and then text in order.
  std::vector<std::string> names;
  // For each table, each kept row's place among the names.
  std::vector<std::vector<uint32_t>> of_rows;
};

// `formula` is a formula of columns, or the name of a text column. `role` is as in "an axis".
absl::StatusOr<Levels> FindLevels(const Key& key, const std::string& formula,
                                  std::span<const KeptRows* const> tables, const Scope& scope,
                                  std::string_view role, size_t most, const Execution& execution);

}  // namespace steelyard
