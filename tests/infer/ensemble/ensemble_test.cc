#include "core/infer/ensemble/ensemble.h"

#include <gtest/gtest.h>

#include <numbers>

#include "core/infer/metric.h"
#include "tests/infer/targets.h"

namespace steelyard::testing {
namespace {

constexpr size_t kWalkers = 16;
constexpr size_t kSteps = 4000;

std::vector<Diagnostics> RunEnsemble(const Target& target, double stretch_share) {
  Random random(3, Purpose::kTest);
  const std::vector<double> origin(target.size());
  EnsembleState state;
  for (size_t k = 0; k < kWalkers; ++k) {
    state.walkers.push_back(target.At(Metric::Identity(target.size()).Draw(origin, random)));
  }
  Trace trace;
  for (size_t step = 0; step < 1000 + kSteps; ++step) {
    AdvanceEnsemble(target, {.stretch_share = stretch_share}, {}, state);
    for (size_t k = 0; k < kWalkers && step >= 1000; ++k) Append(state.walkers[k], trace);
  }
  std::vector<Diagnostics> found;
  for (const auto& values : trace) {
    found.push_back(Diagnostician({1, kSteps, kWalkers}).Diagnose(values));
  }
  return found;
}

class EnsembleMoves : public ::testing::TestWithParam<double> {};

TEST_P(EnsembleMoves, RecoverACorrelatedNormal) {
  const std::vector<double> scales = {0.1, 1, 5, 2};
  const std::vector<Diagnostics> found = RunEnsemble(CorrelatedNormal(scales, 0.9), GetParam());
  for (size_t i = 0; i < scales.size(); ++i) ExpectMoments(found[i], i, scales[i]);
}

TEST_P(EnsembleMoves, RecoverASkewedDensity) {
  ExpectMoments(RunEnsemble(Skewed(1), GetParam())[0], -std::numbers::egamma,
                std::numbers::pi / std::sqrt(6));
}

INSTANTIATE_TEST_SUITE_P(StretchShare, EnsembleMoves, ::testing::Values(0.0, 0.25, 1.0));

}  // namespace
}  // namespace steelyard::testing
