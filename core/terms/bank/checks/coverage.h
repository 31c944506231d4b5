// Whether more data lie where the bank has no rows than chance would put there.
#pragma once

#include <span>

#include "core/terms/bank/checks/directions.h"

namespace steelyard {

// Looks at the bins without bank rows, and along each direction. `strata` are those that the
// directions were measured with. Up to `harmless` data beyond the bank's ends are only a caution.
Finding CheckBankCoverage(const BankAndData& term, const GroupWeights& weights,
                          std::span<const Direction> directions, std::span<const uint32_t> strata,
                          double harmless);

// A few data in a gap that has rows on both sides, or in part of a bin, barely move a fit.
inline constexpr double kHarmlessShare = 0.01;
inline double HarmlessCount(const KeptRows& data) { return kHarmlessShare * data.indices.size(); }

}  // namespace steelyard
