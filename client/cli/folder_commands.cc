// The commands that start from the folders of earlier results.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/cli/inputs.h"
#include "client/cli/output_folder.h"
#include "client/cpp/files.h"
#include "core/base/status.h"

namespace steelyard::cli {
namespace {

std::vector<std::string> AsWords(const Assignments& values) {
  std::vector<std::string> words;
  for (const auto& [name, value] : values) words.push_back(Cat(name, "=", InFull(value)));
  return words;
}

template <typename Axes>
std::vector<std::string> AxesAsWords(const Axes& axes) {
  std::vector<std::string> words;
  for (const v1::ScanAxis& axis : axes) {
    words.push_back(Cat(axis.parameter(), "=", InFull(axis.min()), ":", InFull(axis.max()), ":",
                        axis.points()));
  }
  return words;
}

// The command that made a record, with the connection, output and form of `base`.
Arguments ArgumentsOf(client::Source source, const Arguments& base) {
  Arguments a = base;
  const v1::Record record = source.record;
  a.source = std::make_shared<const client::Source>(std::move(source));
  a.getdist = record.getdist();
  a.files.clear();
  a.fit_folder.clear();
  if (record.has_fit() || record.has_calibrate()) {
    a.command = record.has_fit() ? Fit : Calibrate;
    a.fit = record.has_fit() ? record.fit() : record.calibrate().fit();
    a.seed = a.fit.seed();
    a.calibrate = record.calibrate();
    a.truth = AsWords(record.calibrate().truth());
  } else if (record.has_optimize() || record.has_profile()) {
    a.command = record.has_optimize() ? Optimize : Profile;
    a.optimize = record.has_optimize() ? record.optimize() : record.profile().optimize();
    a.seed = a.optimize.seed();
    a.scan_axes = AxesAsWords(record.profile().axes());
  } else if (record.has_scan()) {
    a.command = Scan;
    a.scan_axes = AxesAsWords(record.scan().axes());
    a.at = AsWords(record.scan().at());
  } else if (record.has_predict()) {
    const v1::PredictRecord& predict = record.predict();
    a.command = Predict;
    a.predict = predict.options();
    a.seed = a.predict.seed();
    a.at = AsWords(predict.at());
    a.id = predict.run_id();
    // A second path is the .paramnames, which is found again from the first.
    if (!predict.inputs().paths().empty()) a.table_file = predict.inputs().paths(0);
    for (const v1::TableRecord& chain : predict.draws()) {
      if (!chain.paths().empty()) a.files.push_back(chain.paths(0));
    }
  } else {
    a.command = Compare;
    a.files.assign(record.compare().folders().begin(), record.compare().folders().end());
  }
  return a;
}

// Nothing is repeated until every model and table has been found as it was.
absl::StatusOr<std::vector<client::Source>> SourcesIn(const std::string& folder,
                                                      const std::vector<v1::Record>& records,
                                                      const Client& client) {
  std::vector<client::Source> sources;
  for (const v1::Record& record : records) {
    ASSIGN_OR_RETURN(sources.emplace_back(), client::RestoreSource(client, folder, record));
  }
  return sources;
}

absl::StatusOr<ExitCode> Repeat(std::vector<client::Source> sources, const Arguments& base,
                                const Client& client) {
  ExitCode worst = kDone;
  for (client::Source& source : sources) {
    const Arguments arguments = ArgumentsOf(std::move(source), base);
    ASSIGN_OR_RETURN(const ExitCode code, arguments.command(arguments, client));
    worst = std::max(worst, code);
  }
  return worst;
}

// Empty if the two were made alike.
std::string ChangeOfBuild(const v1::Record& then, const std::string& version,
                          const std::string& simd) {
  if (then.version() == version && then.simd() == simd) return "";
  return Cat(" It was made by Steelyard ", then.version(), " with ", then.simd(), ", and this is ",
             version, " with ", simd, ".");
}

// Says whether the two hold the same bits.
bool ReportRepetition(const v1::Record& then, const v1::Record& now) {
  std::vector<std::string> changed;
  for (const auto& [name, hash] : then.results()) {
    if (!now.results().contains(name) || now.results().at(name) != hash) changed.push_back(name);
  }
  std::ranges::sort(changed);
  const std::string subject = Cat("The result of ", client::AnalysisOf(then));
  if (!changed.empty()) {
    Note(Cat(subject, " has changed, in ", absl::StrJoin(changed, ", "), ".",
             ChangeOfBuild(then, now.version(), now.simd())));
  } else if (!then.results().empty()) {
    Note(subject + " has the same bits as before.");
  }
  return changed.empty();
}

absl::StatusOr<v1::CompareRequest::Fit> FitIn(const std::string& folder, bool unblinded,
                                              const Client& client) {
  ASSIGN_OR_RETURN(std::vector<v1::Record> records, client::ReadRecords(folder));
  if (!records[0].has_fit()) return BadInput(folder, " holds no fit");
  if (unblinded) records[0].set_unblinded(true);
  ASSIGN_OR_RETURN(client::Source source, client::RestoreSource(client, folder, records[0]));
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(source, client));
  v1::CompareRequest::Fit fit;
  fit.set_model_id(model.info().id());
  RETURN_IF_ERROR(
      client::ReadJson(std::filesystem::path(folder) / "summary.json", *fit.mutable_summary()));
  fit.mutable_summary()->clear_parameters();
  ASSIGN_OR_RETURN(const auto chains, ChainsIn(folder));
  ASSIGN_OR_RETURN(const auto ids, UploadEach(chains, client));
  fit.mutable_draws_table_ids()->Add(ids.begin(), ids.end());
  return fit;
}

}  // namespace

Outcome Rerun(const Arguments& arguments, const Client& client) {
  Arguments base = arguments;
  if (base.output.empty()) base.output = std::filesystem::path(arguments.fit_folder) / "rerun";
  ASSIGN_OR_RETURN(const auto before, client::ReadRecords(arguments.fit_folder));
  ASSIGN_OR_RETURN(auto sources, SourcesIn(arguments.fit_folder, before, client));
  ASSIGN_OR_RETURN(ExitCode code, Repeat(std::move(sources), base, client));
  ASSIGN_OR_RETURN(const auto after, client::ReadRecords(base.output));
  for (const v1::Record& then : before) {
    const auto now = std::ranges::find(after, then.analysis_case(), &v1::Record::analysis_case);
    if (now != after.end() && !ReportRepetition(then, *now)) code = kFailedChecks;
  }
  return code;
}

// Subtracting the offsets would lose the last bits, and could not bring back what was left out.
Outcome Unblind(const Arguments& arguments, const Client& client) {
  Arguments base = arguments;
  if (base.output.empty()) base.output = arguments.fit_folder;
  ASSIGN_OR_RETURN(std::vector<v1::Record> records, client::ReadRecords(arguments.fit_folder));
  for (v1::Record& record : records) record.set_unblinded(true);
  ASSIGN_OR_RETURN(auto sources, SourcesIn(arguments.fit_folder, records, client));
  std::erase_if(sources, [](const client::Source& source) {
    return !source.spec.has_blind() && !source.record.has_compare();
  });
  if (sources.empty()) return BadInput("nothing in ", arguments.fit_folder, " is blinded");
  ASSIGN_OR_RETURN(const v1::ServerInfo server, client.GetServerInfo());
  if (const std::string change = ChangeOfBuild(records[0], server.version(), server.simd());
      !change.empty()) {
    Note("The result is computed again, and may differ by its sampling noise." + change);
  }
  return Repeat(std::move(sources), base, client);
}

Outcome Compare(const Arguments& arguments, const Client& client) {
  OutputFolder folder(arguments.output.empty() ? "results/comparison" : arguments.output);
  RETURN_IF_ERROR(folder.CheckWritable());
  client::Source source = arguments.source ? *arguments.source : client::Source();
  source.record.mutable_compare()->clear_folders();
  v1::CompareRequest request;
  request.set_files(true);
  std::vector<std::filesystem::path> paths;
  for (const std::string& name : arguments.files) {
    ASSIGN_OR_RETURN(*request.add_fits(), FitIn(name, source.record.unblinded(), client));
    std::error_code error;
    source.record.mutable_compare()->add_folders(
        paths.emplace_back(std::filesystem::canonical(name, error)));
  }
  const absl::StatusOr<std::vector<std::string>> names = client::DistinctNames(paths);
  if (!names.ok()) return BadInput("a folder is named twice");
  for (int k = 0; k < request.fits_size(); ++k) request.mutable_fits(k)->set_name((*names)[k]);

  v1::Comparison comparison;
  RETURN_IF_ERROR(client.Compare(request, [&](const v1::CompareResponse& response) {
    if (response.has_file()) return folder.Write(response.file().name(), response.file().data());
    comparison = response.comparison();
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(folder.WriteRecord(source, client));
  return CommitAndShow(folder, "comparison.json and comparison.html", arguments, comparison);
}

}  // namespace steelyard::cli
