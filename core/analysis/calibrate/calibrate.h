// Fits many mock data sets, to see whether the estimates are unbiased and their intervals cover.
#pragma once

#include <functional>
#include <span>

#include "core/model/model.h"
#include "steelyard/v1/analysis.pb.h"

namespace steelyard {

inline constexpr int kMostTrials = 100'000;

// Runs trials side by side, each with a model of its own within `limits`, and hands them to
// `report` in order, on the calling thread. An error of `report` ends the work.
absl::Status RunTrials(const v1::ModelSpec& spec, const TableMap& tables,
                       const v1::CalibrateOptions& options,
                       const std::function<absl::Status(const v1::Trial&)>& report,
                       const Execution& execution = {}, const ModelLimits& limits = {});

// The trials may come in any order.
absl::StatusOr<v1::Calibration> SummarizeTrials(std::span<const v1::Trial> trials);

}  // namespace steelyard
