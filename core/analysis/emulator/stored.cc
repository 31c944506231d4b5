#include "core/analysis/emulator/stored.h"

#include <vector>

namespace steelyard {

v1::FitPlan::Emulator ToStored(const EmulatorPlan& plan) {
  const auto store = [](const auto& numbers, auto* field) {
    field->Add(numbers.begin(), numbers.end());
  };
  v1::FitPlan::Emulator stored;
  store(plan.quadratic.chosen, stored.mutable_probes());
  store(plan.quadratic.centre, stored.mutable_centre());
  store(plan.quadratic.shape.factor(), stored.mutable_whitening());
  store(plan.quadratic.coefficients, stored.mutable_coefficients());
  for (const Shear& shear : plan.moves.shears) {
    v1::FitPlan::Emulator::Shear& added = *stored.add_shears();
    added.set_axis(shear.axis);
    added.set_centre(shear.centre);
    added.set_scale(shear.scale);
    store(shear.coefficients, added.mutable_coefficients());
  }
  stored.set_transitions(plan.moves.transitions);
  return stored;
}

absl::StatusOr<EmulatorPlan> ReadEmulatorPlan(const v1::FitPlan::Emulator& stored,
                                              size_t parameters) {
  const auto read = [](const auto& field) { return std::vector(field.begin(), field.end()); };
  const size_t size = stored.probes_size();
  EmulatorPlan plan{{read(stored.probes()), read(stored.centre()),
                     Metric(size, read(stored.whitening())), read(stored.coefficients())},
                    {.transitions = stored.transitions()}};
  bool sound = plan.quadratic.centre.size() == size &&
               plan.quadratic.shape.factor().size() == size * (size + 1) / 2 &&
               plan.quadratic.coefficients.size() == (size + 1) * (size + 1) &&
               plan.moves.transitions > 0;
  for (const v1::FitPlan::Emulator::Shear& shear : stored.shears()) {
    plan.moves.shears.push_back(
        {shear.axis(), shear.centre(), shear.scale(), read(shear.coefficients())});
    sound = sound && shear.axis() < parameters &&
            plan.moves.shears.back().coefficients.size() == parameters * Shear::kTerms;
  }
  if (!sound) return absl::DataLossError("the checkpoint's emulator does not suit this model");
  return plan;
}

}  // namespace steelyard
