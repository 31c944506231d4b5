// The summary of chains that were made anywhere.
#pragma once

#include <memory>
#include <span>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

// Each table is one chain, or one for each distinct value of its `source` and `chain` columns.
// Columns that number the draws, and a sampler's statistics (whose names end in `__`), are not
// summarised; `divergent__` is counted, and `walker__` marks an ensemble. Rows count by their
// `weight`, if they have one.
absl::StatusOr<v1::FitSummary> Diagnose(std::span<const std::shared_ptr<const Table>> tables,
                                        const Execution& execution = {});

}  // namespace steelyard
