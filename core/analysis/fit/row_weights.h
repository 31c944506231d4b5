// The weights of the rows of a chain, as Cobaya and GetDist write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/base/table.h"

namespace steelyard {

// The column `weight`, unless it is a parameter, as it is beside Stan's `lp__`. Null if there is
// none.
const Column* FindWeights(const Table& chain);

// The column that follows `weight` in those files. It settles what `weight` is.
bool HasMinusLogPosterior(const Table& chain);

// Fails unless every weight is finite and none is negative, and some are positive.
absl::Status CheckWeights(const Table& chain, const Column& weights);

// The number of draws, if the weights are whole numbers, which count a Metropolis chain's repeats.
std::optional<double> CountRepeats(std::span<const double> weights);

// `count` rows of equal weight, in order, by systematic resampling. If `count` is the number of
// draws, each row comes exactly as often as it was repeated.
std::vector<uint32_t> Resample(std::span<const double> weights, size_t count);

}  // namespace steelyard
