// Predicts any formula, whatever the kinds of a model's terms.
#pragma once

#include <span>
#include <string>

#include "core/model/model.h"

namespace steelyard {

// At the rows of `inputs`. If that is null, a formula of parameters alone has one row, and any
// other has the rows of the one table among the data of `terms` that has its columns.
absl::StatusOr<Predictor> MakeFormulaPredictor(const Model& model, const std::string& formula,
                                               const KeptRows* inputs,
                                               std::span<const size_t> terms,
                                               const Execution& execution);

}  // namespace steelyard
