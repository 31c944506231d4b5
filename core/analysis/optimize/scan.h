// The log-likelihood on a grid.
#pragma once

#include <cstddef>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/model/model.h"
#include "steelyard/v1/analysis.pb.h"

namespace steelyard {

// The grid of this many points still fits in one message that a stock client accepts.
inline constexpr size_t kMaxScanPoints = 500'000;

absl::StatusOr<v1::ScanGrid> Scan(const Model& model, const v1::ScanOptions& options,
                                  const Execution& execution = {});

}  // namespace steelyard
