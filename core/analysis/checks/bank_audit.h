// Measures whether a bank is large enough for the answer that it gave.
//
// The bank is split into random halves many times. Posterior draws are reweighted by each half's
// likelihood over the whole bank's, which shows where that half alone would have put the mean.
// `noise` is half the rms difference between the two halves of a split: the error that the
// bank's own randomness adds. `drift` is the halves' average less the draws' own mean: how the
// answer still moves with the bank's size. Both are in units of the posterior's sd. `narrowing`
// is how much less variance the halves give than the whole bank: the logarithm of a noisy sum is
// too low, most where the noise is greatest, which squeezes the posterior without moving it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

// The draws of one round. Near its limit the audit goes on, with other draws and other halves.
inline constexpr size_t kAuditDraws = 200;
inline constexpr size_t kMostAuditRounds = 8;

struct AuditResult {
  v1::BankAudit audit;
  // For each parameter.
  std::vector<double> noise;
  std::vector<double> drift;
  std::vector<double> narrowing;
  // If the audit fails: why, and what to do.
  std::string problem;
};

// `draws` are nearly independent points in the user's parameters. `seed` deals the folds.
absl::StatusOr<AuditResult> AuditBank(const Model& model,
                                      std::span<const std::vector<double>> draws, uint64_t seed,
                                      const Execution& execution = {});

}  // namespace steelyard
