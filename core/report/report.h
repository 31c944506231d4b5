// Pages of figures. Each is one HTML file that opens offline and stays under kLargestPage, since
// large inputs are thinned or binned. Vega draws the figures, which can be saved as SVG or PNG.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "core/analysis/blinding/blinding.h"
#include "core/analysis/compare/compare.h"
#include "core/analysis/profile/profile.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "core/io/chains/writers.h"
#include "core/io/file_sink.h"
#include "core/model/model.h"
#include "steelyard/v1/analysis.pb.h"
#include "steelyard/v1/prediction.pb.h"
#include "steelyard/v1/run.pb.h"

namespace steelyard {

inline constexpr size_t kLargestPage = 5'000'000;

// What a page's title calls a model: the stem of its file, or nothing.
std::string NameOfModel(const v1::ModelSpec& spec);

// report.html: the verdict and table of run.summary(), the corner plot, the traces, and the data
// against the model. `model` may be null if it was deleted, which leaves out the last. The run
// and the chains hold true values. `whole_chains` are some of their rows, with the unsaved
// parameters too.
absl::Status WriteFitReport(const v1::Run& run, ChainValues chains, ChainValues whole_chains,
                            const Model* model, const Blinding& blinding, const FileSink& sink,
                            const Execution& execution = {});

// scan.csv, and scan.html with the contour map.
absl::Status WriteScanFiles(const v1::ScanGrid& grid, const v1::ModelInfo& model,
                            std::string_view name, const FileSink& sink);

// profile.json, profile.csv, and profile.html with the verdict, the intervals and the curves.
absl::Status WriteProfileFiles(const ProfileResult& result, const v1::ModelInfo& model,
                               std::string_view name, const FileSink& sink);

// prediction.csv, and prediction.html with its bands and any `data`. `prediction` is what Predict()
// returned.
absl::Status WritePredictionFiles(const Table& prediction, std::span<const Residuals> data,
                                  std::string_view name, const FileSink& sink);

// The data to plot with a prediction. It is empty unless the options predict a term's latent
// values, mean or observations.
std::vector<Residuals> DataOfPrediction(const Model& model, const v1::PredictOptions& options,
                                        Draws points, const Execution& execution);

// trials.csv, and calibration.html with the verdict, the pulls and the coverage.
absl::Status WriteCalibrationFiles(const v1::Calibration& calibration,
                                   std::span<const v1::Trial> trials, std::string_view name,
                                   const FileSink& sink);

// comparison.json, leave_one_out.csv, and comparison.html with the fits' contours overlaid. The
// result has been through HideComparison.
absl::Status WriteComparisonFiles(const ComparisonResult& result,
                                  std::span<const FitToCompare> fits, const FileSink& sink);

}  // namespace steelyard
