// Summarises the predictions of several parameter points as one distribution for each row.
#pragma once

#include <span>
#include <vector>

#include "core/base/parallel.h"
#include "core/base/table.h"
#include "core/model/predictor.h"

namespace steelyard {

// The columns `mean`, `variance`, `sd`, `q05`, `median` and `q95` of an even mixture of normal
// distributions, one for each point. Where no point has any variance, the quantiles are those
// of the means, interpolated as NumPy's are.
std::vector<Column> MixtureColumns(std::span<const Prediction> points, const Execution& execution);

}  // namespace steelyard
