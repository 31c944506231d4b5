// Fits an emulator, in rounds: draw from the last one, evaluate the likelihood there, fit again.
#pragma once

#include <cstdint>
#include <optional>

#include "core/analysis/emulator/stored.h"
#include "core/analysis/posterior.h"
#include "core/infer/evidence/mixture.h"

namespace steelyard {

struct Training {
  std::optional<EmulatorPlan> plan = {};
  // How NUTS moves, if there is a plan.
  Metric metric = {};
  double step_size = 0;
  // Of the true likelihood.
  int64_t gradients = 0;
};

// For a posterior with the one mode `peak`. There is no plan if the model is cheap or has many
// parameters, if the posterior is so nearly normal that a chain's own stand-in will do, if the
// likelihood has a wall, or if too many moves on the emulator would be refused.
Training TrainEmulator(const Model& model, const Chart& chart, const Component& peak, uint64_t seed,
                       const Execution& execution);

}  // namespace steelyard
