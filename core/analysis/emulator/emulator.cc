#include "core/analysis/emulator/emulator.h"

#include <algorithm>
#include <utility>

#include "absl/container/fixed_array.h"

namespace steelyard {

Emulator::Emulator(const Posterior& posterior, const Probes& probes, Quadratic quadratic)
    : posterior_(posterior), quadratic_(std::move(quadratic)) {
  std::vector<NodeId> nodes;
  for (const uint32_t probe : quadratic_.chosen) {
    if (probe >= probes.nodes.size()) return;
    nodes.push_back(probes.nodes[probe]);
  }
  absl::StatusOr<ScalarFunction> values = ScalarFunction::WithGradient(probes.graph, nodes);
  if (values.ok()) values_ = *std::move(values);
}

double Emulator::Evaluate(std::span<const double> position, std::span<double> gradient,
                          const Execution& /*execution*/) const {
  const auto log_likelihood = [&](const Evaluation& at) {
    std::ranges::fill(at.gradient, 0);
    if (!values_) return -kInfinity;
    const size_t count = quadratic_.chosen.size();
    absl::FixedArray<double, kMaxDenseMetric> values(count), slopes(count);
    ScalarProgram::Values state = values_->Evaluate(at.point, values);
    const double value = quadratic_.Evaluate(values, slopes);
    if (!at.gradient.empty()) values_->AddGradient(state, slopes, at.gradient);
    return value;
  };
  return posterior_.EvaluateWith(log_likelihood, position, gradient);
}

}  // namespace steelyard
