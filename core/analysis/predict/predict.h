// What a model expects to see, at one parameter point or over a posterior's draws.
//
// A prediction is a table. It begins with the columns that say where each row lies:
//
//   a Gaussian term   one row for each input row, in the caller's order, with the columns that
//                     the term's `x`, `mean`, `scale` and `groups` read. COMPONENTS repeats the
//                     rows for each summand of the kernel, which the text column `component` names.
//   a formula         the same, with the columns that it reads
//   HISTOGRAM         one row for each bin, with its place on each axis and `observed`. An
//                     unbinned term gives a histogram of each column, which `component` names.
//   WEIGHTS           one row for each bank row, with its `row` in the bank's table, from 0
//
// Then come `mean`, `variance`, `sd`, `q05`, `median` and `q95`, and `draw_1`, `draw_2`... if
// joint draws were asked for. Over several points these describe the mixture of the points'
// predictions, so they hold the uncertainty of the parameters as well as that of the process.
// An input column that has one of these names gets the suffix `_input`.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "core/model/model.h"
#include "steelyard/v1/prediction.pb.h"

namespace steelyard {

// Draws are thinned evenly to the first of these, which gives quantiles to a tenth of an sd. For
// over 125,000 rows they are thinned further, down to the second.
inline constexpr size_t kMostPredictionPoints = 400;
inline constexpr size_t kFewestPredictionPoints = 50;
inline constexpr int kMostPredictionDraws = 10'000;

// A term predicts at the rows of `inputs`, or at its data if that is null. Work that
// needs more than `max_bytes` is refused before it starts.
absl::StatusOr<Table> Predict(const Model& model, const v1::PredictOptions& options,
                              const std::shared_ptr<const Table>& inputs, Draws points,
                              const Execution& execution = {},
                              size_t max_bytes = ModelLimits().bytes);

// The same table for any predictor, over at most `most_points` of the points.
absl::StatusOr<Table> RunPredictor(const Predictor& predictor, const v1::PredictOptions& options,
                                   Draws points, size_t most_points,
                                   const Execution& execution = {},
                                   size_t max_bytes = ModelLimits().bytes);

}  // namespace steelyard
