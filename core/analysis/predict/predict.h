// What a model expects to see, at one parameter point or over a posterior's draws.
//
// A prediction is a table. It begins with the columns that say where each row lies:
//
//   a Gaussian term   one row for each input row, in the caller's order, with the columns that
//                     the term's `x` and `mean` read. COMPONENTS repeats the rows for each
//                     summand of the kernel, which the text column `component` names.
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

// Points in the user's parameters. Pass all of a fit's draws: they are thinned evenly to
// kMostPredictionPoints, and for over 125,000 rows further, down to kFewestPredictionPoints.
using PredictionPoints = std::span<const std::vector<double>>;
inline constexpr size_t kMostPredictionPoints = 400;
inline constexpr size_t kFewestPredictionPoints = 50;
inline constexpr int kMostPredictionDraws = 10'000;

// A Gaussian term predicts at the rows of `inputs`, or at its data if that is null. Work that
// needs more than `max_bytes` is refused before it starts.
absl::StatusOr<Table> Predict(const Model& model, const v1::PredictOptions& options,
                              const std::shared_ptr<const Table>& inputs, PredictionPoints points,
                              const Execution& execution = {},
                              size_t max_bytes = ModelLimits().bytes);

// What a figure of one Gaussian term shows.
struct GaussianFigure {
  std::string term;
  std::string x_label;
  std::string y_label;
  // Columns `x`, `y` and `sd`, the error bar. Long data are thinned evenly to 2,000 rows.
  Table data;
  // The 90% bands of the mean function, and of the mean function plus the process: columns `x`,
  // `q05`, `median` and `q95`, in order of x. `process` is empty if the term has no kernel.
  Table mean_function;
  Table process;
};

// One for each Gaussian term that can be drawn against a single input. It uses 100 of the
// points, so that it takes a small part of a fit's time.
absl::StatusOr<std::vector<GaussianFigure>> GaussianFigures(const Model& model,
                                                            PredictionPoints points,
                                                            const Execution& execution = {});

}  // namespace steelyard
