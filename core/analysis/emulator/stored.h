// What a fit's plan keeps of an emulator, and its stored form.
#pragma once

#include <cstddef>

#include "core/base/status.h"
#include "core/infer/stand_in/emulated_chain.h"
#include "core/infer/stand_in/quadratic.h"
#include "steelyard/v1/checkpoint.pb.h"

namespace steelyard {

struct EmulatorPlan {
  Quadratic quadratic = {};
  EmulatedMoves moves = {};
};

v1::FitPlan::Emulator ToStored(const EmulatorPlan& plan);
absl::StatusOr<EmulatorPlan> ReadEmulatorPlan(const v1::FitPlan::Emulator& stored,
                                              size_t parameters);

}  // namespace steelyard
