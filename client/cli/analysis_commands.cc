#include <algorithm>

#include "client/cli/columns.h"
#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/cli/inputs.h"
#include "client/cli/output_folder.h"
#include "client/cli/progress.h"
#include "client/cli/trial_log.h"
#include "core/base/status.h"

namespace steelyard::cli {
namespace {

template <typename Axes>
absl::Status ParseAxes(const Arguments& arguments, Axes& axes) {
  for (const std::string& word : arguments.scan_axes) {
    ASSIGN_OR_RETURN(*axes.Add(), ParseScanAxis(word));
  }
  return absl::OkStatus();
}

v1::OptimizeOptions OptimizeOptionsOf(const Arguments& arguments) {
  v1::OptimizeOptions options = arguments.optimize;
  options.set_seed(arguments.seed.value_or(0));
  return options;
}

absl::StatusOr<v1::PredictRequest> PredictRequestOf(const Arguments& arguments,
                                                    client::Source& source, const Client& client) {
  v1::PredictRequest request;
  ASSIGN_OR_RETURN(*request.mutable_at(), ParseAssignments("--at", arguments.at));
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(source, client));
  if (arguments.at.empty() && arguments.files.empty() && arguments.fit_folder.empty() &&
      arguments.id.empty() && !model.info().parameters().empty()) {
    return BadInput("give the parameters with --at NAME=VALUE,... or --from DIR");
  }
  request.set_model_id(model.info().id());
  request.set_run_id(arguments.id);
  *request.mutable_options() = arguments.predict;
  request.mutable_options()->set_seed(arguments.seed.value_or(0));
  v1::PredictRecord& record = *source.record.mutable_predict() = {};
  *record.mutable_options() = request.options();
  *record.mutable_at() = request.at();
  record.set_run_id(request.run_id());
  if (!arguments.table_file.empty()) {
    ASSIGN_OR_RETURN(*record.mutable_inputs(), client::UploadAndNote(client, arguments.table_file));
    request.set_table_id(record.inputs().id());
  }
  std::vector<std::string> chains = arguments.files;
  if (!arguments.fit_folder.empty()) {
    ASSIGN_OR_RETURN(chains, ChainsIn(arguments.fit_folder));
  }
  for (const std::string& chain : chains) {
    ASSIGN_OR_RETURN(*record.add_draws(), client::UploadAndNote(client, chain));
    request.add_draws_table_ids(record.draws().rbegin()->id());
  }
  return request;
}

absl::StatusOr<v1::CalibrateRequest> CalibrateRequestOf(const Arguments& arguments,
                                                        client::Source& source,
                                                        const Client& client) {
  if (arguments.calibrate.trials() == 0 && arguments.calibrate.split_bank_by().empty()) {
    return BadInput("give --trials N, or --split-bank-by COLUMN");
  }
  v1::CalibrateRequest request;
  request.set_files(true);
  v1::CalibrateOptions& options = *request.mutable_options() = arguments.calibrate;
  *options.mutable_fit() = FitOptionsOf(arguments);
  ASSIGN_OR_RETURN(*options.mutable_truth(), ParseAssignments("--truth", arguments.truth));
  ASSIGN_OR_RETURN(*request.mutable_spec(), client.UploadTables(source.spec));
  RETURN_IF_ERROR(client::NoteTables(request.spec(), source));
  *source.record.mutable_calibrate() = options;
  return request;
}

absl::StatusOr<v1::Calibration> RunTrials(const v1::CalibrateRequest& request, const Client& client,
                                          OutputFolder& folder) {
  TrialLog log(folder.path());
  v1::Calibration calibration;
  ProgressBar bar;
  bar.Update("Trials", 0, request.options().trials());
  const absl::Status status = client.Calibrate(request, [&](const v1::CalibrateResponse& response) {
    if (response.has_file()) return folder.Write(response.file().name(), response.file().data());
    if (response.has_calibration()) calibration = response.calibration();
    if (response.has_trial()) log.Add(response.trial());
    bar.Update("Trials", log.trials().trials_size(), request.options().trials());
    return absl::OkStatus();
  });
  if (!status.ok()) log.KeepUnfinished();
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(folder.Write(kTrialsFile, Json(log.trials())));
  return calibration;
}

absl::StatusOr<v1::Calibration> JoinTrials(const std::vector<std::string>& folders,
                                           const Client& client) {
  v1::TrialList all;
  for (const std::string& folder : folders) {
    const std::string path = std::filesystem::path(folder) / kTrialsFile;
    v1::TrialList trials;
    if (!client::ReadJson(path, trials).ok()) {
      return BadInput("cannot read trials from ", path, ": name a folder that calibrate wrote");
    }
    all.MergeFrom(trials);
  }
  return client.SummarizeTrials(all);
}

}  // namespace

Outcome Optimize(const Arguments& arguments, const Client& client) {
  OutputFolder folder(arguments.output);
  if (!arguments.output.empty()) RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(client::Source source, ReadSource(arguments, client));
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(source, client));
  *source.record.mutable_optimize() = OptimizeOptionsOf(arguments);
  ASSIGN_OR_RETURN(const v1::Optimum optimum, model.Optimize(source.record.optimize()));
  if (arguments.output.empty()) return Show(arguments, optimum);
  RETURN_IF_ERROR(folder.Write("optimum.json", Json(optimum)));
  RETURN_IF_ERROR(folder.WriteRecord(source, client));
  return CommitAndShow(folder, "optimum.json", arguments, optimum);
}

Outcome Scan(const Arguments& arguments, const Client& client) {
  v1::ScanRequest request;
  request.set_files(true);
  RETURN_IF_ERROR(ParseAxes(arguments, *request.mutable_options()->mutable_axes()));
  ASSIGN_OR_RETURN(*request.mutable_options()->mutable_at(),
                   ParseAssignments("--at", arguments.at));
  OutputFolder folder(OutputPath(arguments));
  RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(client::Source source, ReadSource(arguments, client));
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(source, client));
  request.set_model_id(model.info().id());
  *source.record.mutable_scan() = request.options();

  v1::ScanGrid grid;
  RETURN_IF_ERROR(client.Scan(request, [&](const v1::ScanResponse& response) {
    if (response.has_file()) return folder.Write(response.file().name(), response.file().data());
    grid.MergeFrom(response.grid());
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(folder.WriteRecord(source, client));
  return CommitAndShow(folder, "scan.csv and scan.html", arguments, grid);
}

Outcome Profile(const Arguments& arguments, const Client& client) {
  v1::ProfileRequest request;
  request.set_files(true);
  RETURN_IF_ERROR(ParseAxes(arguments, *request.mutable_options()->mutable_axes()));
  *request.mutable_options()->mutable_optimize() = OptimizeOptionsOf(arguments);
  OutputFolder folder(OutputPath(arguments));
  RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(client::Source source, ReadSource(arguments, client));
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(source, client));
  request.set_model_id(model.info().id());
  *source.record.mutable_profile() = request.options();

  v1::Profile profile;
  RETURN_IF_ERROR(client.ProfileLikelihood(request, [&](const v1::ProfileResponse& response) {
    if (response.has_file()) return folder.Write(response.file().name(), response.file().data());
    profile = response.profile();
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(folder.WriteRecord(source, client));
  return CommitAndShow(folder, "profile.json, profile.csv and profile.html", arguments, profile);
}

Outcome Predict(const Arguments& arguments, const Client& client) {
  // The server sends either files or columns, so --json has files only if they are asked for.
  const bool files = !arguments.json || !arguments.output.empty();
  OutputFolder folder(OutputPath(arguments));
  if (files) RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(client::Source source, ReadSource(arguments, client));
  ASSIGN_OR_RETURN(v1::PredictRequest request, PredictRequestOf(arguments, source, client));

  Columns columns;
  std::string csv;
  const auto receive = [&](const v1::TablePart& part) {
    if (part.has_column()) columns.Add(part.column());
    if (part.file().name().ends_with(".csv")) csv += part.file().data();
    return part.has_file() ? folder.Write(part.file().name(), part.file().data())
                           : absl::OkStatus();
  };
  if (arguments.json) RETURN_IF_ERROR(client.Predict(request, receive));
  if (files) {
    request.set_files(true);
    RETURN_IF_ERROR(client.Predict(request, receive));
    RETURN_IF_ERROR(folder.WriteRecord(source, client));
    RETURN_IF_ERROR(folder.Commit());
  }
  Print(arguments.json ? columns.ToJson() : csv);
  if (files) Note("Wrote prediction.csv and prediction.html in " + folder.path().string());
  return kDone;
}

Outcome Calibrate(const Arguments& arguments, const Client& client) {
  if (!arguments.files.empty()) return Show(arguments, JoinTrials(arguments.files, client));
  if (arguments.model.empty() && !arguments.source)
    return BadInput("give a MODEL, or --join DIR...");
  ASSIGN_OR_RETURN(client::Source source, ReadSource(arguments, client));
  ASSIGN_OR_RETURN(const v1::CalibrateRequest request,
                   CalibrateRequestOf(arguments, source, client));
  OutputFolder folder(OutputPath(arguments));
  RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(const v1::Calibration calibration, RunTrials(request, client, folder));
  RETURN_IF_ERROR(folder.WriteRecord(source, client));
  return CommitAndShow(folder, "the trials and calibration.html", arguments, calibration);
}

Outcome Diagnose(const Arguments& arguments, const Client& client) {
  ASSIGN_OR_RETURN(const auto ids, UploadEach(arguments.files, client));
  v1::DiagnoseRequest request;
  request.mutable_table_ids()->Add(ids.begin(), ids.end());
  return Show(arguments, client.Diagnose(request));
}

}  // namespace steelyard::cli
