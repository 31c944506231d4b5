// A cheap likeness of a costly posterior. The prior and the bounds' transforms are exact, and the
// log-likelihood is a quadratic in a few of the model's probes. A posterior mostly bends because
// those do, as a distance does with the cosmological parameters.
#pragma once

#include <optional>

#include "core/analysis/emulator/probes.h"
#include "core/analysis/posterior.h"
#include "core/infer/stand_in/quadratic.h"

namespace steelyard {

class Emulator final : public LogDensity {
 public:
  // The posterior must outlive it. It vanishes everywhere if the quadratic does not suit these
  // probes, as may happen when another release fitted it.
  Emulator(const Posterior& posterior, const Probes& probes, Quadratic quadratic);

  size_t size() const override { return posterior_.size(); }
  bool Excludes(std::span<const double> position) const override {
    return posterior_.Excludes(position);
  }
  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override;

 private:
  const Posterior& posterior_;
  std::optional<ScalarFunction> values_;
  Quadratic quadratic_;
};

}  // namespace steelyard
