// What Predict needs of each kind of term.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/analysis/predict/predict.h"
#include "core/gp/solver.h"

namespace steelyard {

// One quantity of one term, at fixed rows. The model must outlive it.
struct Predictor {
  size_t rows = 0;
  // Makes the columns that say where each row lies.
  std::function<Table()> places = {};
  // The memory that one point borrows.
  double work_bytes = 0;
  // The prediction at a point, with a joint draw for each stream.
  std::function<absl::StatusOr<gp::Conditional>(std::span<const double> point,
                                                std::span<Random> streams, const Execution&)>
      at = {};
};

// The rows of a Gaussian term's data.
absl::StatusOr<KeptRows> GaussianData(const Model& model, size_t term, const Execution& execution);

// The columns of `rows` that a Gaussian term's inputs and, if asked, its mean function read.
absl::StatusOr<std::vector<size_t>> GaussianColumns(const Model& model, size_t term,
                                                    const KeptRows& rows, bool with_mean);

absl::StatusOr<Predictor> GaussianPredictor(const Model& model, size_t term,
                                            const v1::PredictOptions& options, const KeptRows& rows,
                                            const Execution& execution);

absl::StatusOr<Predictor> BankPredictor(const Model& model, size_t term,
                                        v1::PredictOptions::Quantity quantity,
                                        const Execution& execution);

// The whole table, over at most `most_points` of the points.
absl::StatusOr<Table> RunPredictor(const Predictor& predictor, const v1::PredictOptions& options,
                                   PredictionPoints points, size_t most_points,
                                   const Execution& execution, size_t max_bytes);

// Up to `most` of the numbers 0 to count - 1, evenly spread and in order.
std::vector<uint32_t> SpreadEvenly(size_t count, size_t most);

// A column of text with these labels, which are distinct.
Column LabelColumn(std::string name, std::vector<std::string> labels, std::vector<uint32_t> codes);

}  // namespace steelyard
