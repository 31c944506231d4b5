#include <algorithm>

#include "core/base/thinning.h"
#include "core/io/csv_writer.h"
#include "core/report/page.h"
#include "core/report/report.h"

namespace steelyard {
namespace {

// These limit the parameters listed, the parameters plotted and the trials in a plot, so that the
// page stays under kLargestPage. trials.csv is not cut.
constexpr int kMostCalibrated = 1000;
constexpr int kMostPlotted = 30;
constexpr size_t kMostTrials = 5000;

absl::Status WriteTrialsCsv(std::span<const v1::Trial> trials, const FileSink& sink) {
  CsvWriter file("trials.csv", sink);
  for (const char* name : {"trial", "ok", "parameter", "truth", "mean", "sd", "rank", "reason"})
    file.Text(name);
  RETURN_IF_ERROR(file.EndRow());
  for (const v1::Trial& trial : trials) {
    for (const v1::TrialEstimate& estimate : trial.parameters()) {
      file.Text(Cat(trial.number()));
      file.Number(trial.ok() ? 1 : 0);
      file.Text(estimate.name());
      file.Numbers({{estimate.truth(), estimate.mean(), estimate.sd(), estimate.rank()}});
      file.Text(trial.reason());
      RETURN_IF_ERROR(file.EndRow());
    }
  }
  return file.Finish();
}

void AddTrials(const std::string& name, std::span<const v1::Trial> trials, Json& parameter) {
  std::vector<double> pulls;
  std::vector<double> ranks;
  for (const size_t i : SpreadEvenly(trials.size(), kMostTrials)) {
    for (const v1::TrialEstimate& estimate : trials[i].parameters()) {
      if (estimate.name() != name) continue;
      pulls.push_back((estimate.mean() - estimate.truth()) / estimate.sd());
      ranks.push_back(estimate.rank());
    }
  }
  parameter.update({{"pulls", Packed(pulls)}, {"ranks", Packed(ranks)}});
}

}  // namespace

absl::Status WriteCalibrationFiles(const v1::Calibration& calibration,
                                   std::span<const v1::Trial> trials, std::string_view name,
                                   const FileSink& sink) {
  RETURN_IF_ERROR(WriteTrialsCsv(trials, sink));
  v1::Calibration shown = calibration;
  while (shown.parameters_size() > kMostCalibrated) shown.mutable_parameters()->RemoveLast();
  Json content = ToJson(shown);
  content["kind"] = "calibration";
  content["name"] = name;
  content["parameter_count"] = calibration.parameters_size();
  for (int i = 0; i < shown.parameters_size(); ++i) {
    content["parameters"][i]["name"] = Clipped(shown.parameters(i).name());
    if (i < kMostPlotted) AddTrials(shown.parameters(i).name(), trials, content["parameters"][i]);
  }
  return WritePage("calibration.html", content, sink);
}

}  // namespace steelyard
