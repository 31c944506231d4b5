#include <fnmatch.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "client/cli/columns.h"
#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/cli/inputs.h"
#include "client/cli/output_folder.h"
#include "client/cli/progress.h"
#include "client/cli/trial_log.h"
#include "core/base/status.h"
#include "google/protobuf/util/json_util.h"

namespace steelyard::cli {
namespace {

// The result is shown even if its files cannot be written.
template <typename Result>
Outcome CommitAndShow(OutputFolder& folder, std::string_view files, const Arguments& arguments,
                      const Result& result) {
  const absl::Status written = folder.Commit();
  const ExitCode code = Show(arguments, result);
  RETURN_IF_ERROR(written);
  Note(Cat("Wrote ", files, " in ", folder.path().string()));
  return code;
}

// For Cobaya's run.1.txt and GetDist's run_1.txt, "run". Otherwise nothing.
std::string RootOfChain(const std::filesystem::path& path) {
  const std::string name = path.filename();
  if (fnmatch("?*[._]+([0-9]).txt", name.c_str(), FNM_EXTMATCH) != 0) return "";
  return name.substr(0, path.stem().string().find_last_of("._"));
}

// `source` is a file of draws, a folder of chains, or their folder and root, as in chains/run.
absl::StatusOr<std::vector<std::string>> ChainsIn(const std::filesystem::path& source) {
  std::error_code error;
  if (std::filesystem::is_regular_file(source, error)) return std::vector<std::string>{source};
  const bool is_folder = std::filesystem::is_directory(source, error);
  const std::filesystem::path folder = is_folder ? source : (source / "..").lexically_normal();
  // A fit's own files come under the empty root.
  std::map<std::string, std::vector<std::string>> by_root;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string root = RootOfChain(entry.path());
    const bool wanted = is_folder ? !root.empty() || IsChainFile(entry.path().filename())
                                  : !root.empty() && root == source.filename();
    if (wanted) by_root[root].push_back(entry.path());
  }
  if (error || (by_root.empty() && !is_folder)) {
    return BadInput("cannot read the folder ", source.string(), ": ",
                    error ? error.message() : "it does not exist");
  }
  if (by_root.empty())
    return BadInput(source.string(), " holds no chain_1.csv: name the folder of a fit");
  auto& [root, chains] = *by_root.begin();
  if (by_root.size() > 1 && !root.empty()) {
    return BadInput(source.string(), " holds the chains of several runs: name one, as in ",
                    (source / root).string());
  }
  // chain_2 before chain_10.
  std::ranges::sort(chains, {},
                    [](const std::string& name) { return std::pair(name.size(), name); });
  return chains;
}

absl::StatusOr<v1::PredictRequest> PredictRequestOf(const Arguments& arguments,
                                                    const Client& client) {
  v1::PredictRequest request;
  ASSIGN_OR_RETURN(*request.mutable_at(), ParseAssignments("--at", arguments.at));
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(arguments, client));
  if (arguments.at.empty() && arguments.fit_folder.empty() && arguments.id.empty() &&
      !model.info().parameters().empty()) {
    return BadInput("give the parameters with --at NAME=VALUE,... or --from DIR");
  }
  request.set_model_id(model.info().id());
  request.set_run_id(arguments.id);
  *request.mutable_options() = arguments.predict;
  request.mutable_options()->set_seed(arguments.seed.value_or(0));
  if (!arguments.table_file.empty()) {
    ASSIGN_OR_RETURN(const v1::TableInfo inputs, client.UploadFiles({arguments.table_file}));
    request.set_table_id(inputs.id());
  }
  if (!arguments.fit_folder.empty()) {
    ASSIGN_OR_RETURN(const auto chains, ChainsIn(arguments.fit_folder));
    ASSIGN_OR_RETURN(const auto ids, UploadEach(chains, client));
    request.mutable_draws_table_ids()->Add(ids.begin(), ids.end());
  }
  return request;
}

absl::StatusOr<v1::CalibrateRequest> CalibrateRequestOf(const Arguments& arguments,
                                                        const Client& client) {
  if (arguments.model.empty()) return BadInput("give a MODEL, or --join DIR...");
  if (arguments.calibrate.trials() == 0 && arguments.calibrate.split_bank_by().empty()) {
    return BadInput("give --trials N, or --split-bank-by COLUMN");
  }
  v1::CalibrateRequest request;
  request.set_files(true);
  v1::CalibrateOptions& options = *request.mutable_options() = arguments.calibrate;
  *options.mutable_fit() = FitOptionsOf(arguments);
  ASSIGN_OR_RETURN(*options.mutable_truth(), ParseAssignments("--truth", arguments.truth));
  ASSIGN_OR_RETURN(const v1::ModelSpec spec, ReadSpec(arguments, client));
  ASSIGN_OR_RETURN(*request.mutable_spec(), client.UploadTables(spec));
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
  google::protobuf::util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  v1::TrialList all;
  for (const std::string& folder : folders) {
    const std::string path = std::filesystem::path(folder) / kTrialsFile;
    std::string json;
    v1::TrialList trials;
    if (std::ifstream file(path);
        !std::getline(file, json, '\0') ||
        !google::protobuf::util::JsonStringToMessage(json, &trials, lenient).ok()) {
      return BadInput("cannot read trials from ", path, ": name a folder that calibrate wrote");
    }
    all.MergeFrom(trials);
  }
  return client.SummarizeTrials(all);
}

}  // namespace

Outcome Optimize(const Arguments& arguments, const Client& client) {
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(arguments, client));
  v1::OptimizeOptions options = arguments.optimize;
  options.set_seed(arguments.seed.value_or(0));
  return Show(arguments, model.Optimize(options));
}

Outcome Scan(const Arguments& arguments, const Client& client) {
  v1::ScanRequest request;
  request.set_files(true);
  for (const std::string& word : arguments.scan_axes) {
    ASSIGN_OR_RETURN(*request.mutable_options()->add_axes(), ParseScanAxis(word));
  }
  ASSIGN_OR_RETURN(*request.mutable_options()->mutable_at(),
                   ParseAssignments("--at", arguments.at));
  OutputFolder folder(OutputPath(arguments));
  RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(arguments, client));
  request.set_model_id(model.info().id());

  v1::ScanGrid grid;
  RETURN_IF_ERROR(client.Scan(request, [&](const v1::ScanResponse& response) {
    if (response.has_file()) return folder.Write(response.file().name(), response.file().data());
    grid.MergeFrom(response.grid());
    return absl::OkStatus();
  }));
  return CommitAndShow(folder, "scan.csv and scan.html", arguments, grid);
}

Outcome Predict(const Arguments& arguments, const Client& client) {
  // The server sends either files or columns, so --json has files only if they are asked for.
  const bool files = !arguments.json || !arguments.output.empty();
  OutputFolder folder(OutputPath(arguments));
  if (files) RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(v1::PredictRequest request, PredictRequestOf(arguments, client));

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
    RETURN_IF_ERROR(folder.Commit());
  }
  Print(arguments.json ? columns.ToJson() : csv);
  if (files) Note("Wrote prediction.csv and prediction.html in " + folder.path().string());
  return kDone;
}

Outcome Calibrate(const Arguments& arguments, const Client& client) {
  if (!arguments.files.empty()) return Show(arguments, JoinTrials(arguments.files, client));
  ASSIGN_OR_RETURN(const v1::CalibrateRequest request, CalibrateRequestOf(arguments, client));
  OutputFolder folder(OutputPath(arguments));
  RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(const v1::Calibration calibration, RunTrials(request, client, folder));
  return CommitAndShow(folder, "the trials and calibration.html", arguments, calibration);
}

Outcome Diagnose(const Arguments& arguments, const Client& client) {
  ASSIGN_OR_RETURN(const auto ids, UploadEach(arguments.files, client));
  v1::DiagnoseRequest request;
  request.mutable_table_ids()->Add(ids.begin(), ids.end());
  return Show(arguments, client.Diagnose(request));
}

}  // namespace steelyard::cli
