// How well chains mix. Neither function splits or ranks the values itself.
#pragma once

#include <span>

#include "core/infer/diagnostics/diagnostics.h"

namespace steelyard {

// The effective size for the mean, by Geyer's initial monotone sequence. NaN if nothing varies.
double EffectiveSize(std::span<const double> values, const ChainShape& shape);

// The potential scale reduction.
double RHat(std::span<const double> values, const ChainShape& shape);

}  // namespace steelyard
