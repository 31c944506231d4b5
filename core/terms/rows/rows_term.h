// A log-density summed over the rows of a table.
#pragma once

#include <memory>

#include "core/model/term.h"

namespace steelyard {

TermTables TablesOfRowsTerm(const v1::TermSpec& term);
absl::StatusOr<std::unique_ptr<Term>> MakeRowsTerm(const v1::TermSpec& term,
                                                   const TermContext& context);

// The same over chosen rows of a table.
absl::StatusOr<std::unique_ptr<Term>> MakeSumOfRows(const std::string& log_density,
                                                    const KeptRows& data,
                                                    const TermContext& context);

}  // namespace steelyard
