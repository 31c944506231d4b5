#include <fnmatch.h>

#include <csignal>

#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/cli/inputs.h"
#include "client/cli/interrupt.h"
#include "client/cli/output_folder.h"
#include "client/cli/progress.h"
#include "core/base/status.h"
#include "google/protobuf/util/json_util.h"

namespace steelyard::cli {
namespace {

using Export = v1::ExportRunRequest;

// What an earlier fit, perhaps with more chains, may have left in the folder.
bool IsFileOfFit(const std::string& name) {
  constexpr char kOthers[] =
      "@(summary.json|report.html|getdist_+([0-9]).txt|getdist.paramnames|getdist.ranges|"
      "fit.record.json|fit.model.toml)";
  return IsChainFile(name) || fnmatch(kOthers, name.c_str(), FNM_EXTMATCH) == 0;
}

void ShowProgress(const v1::Run& run, ProgressBar& bar) {
  double done = 0;
  double total = 0;
  bool warming_up = false;
  for (const v1::ChainProgress& chain : run.chains()) {
    done += chain.done();
    total += chain.total();
    warming_up |= chain.warming_up();
  }
  const char* stage = warming_up ? "Warming up" : done < total ? "Sampling" : "Checking";
  if (done == 0) stage = run.state() == v1::Run::QUEUED ? "Queued" : "Starting";
  bar.Update(stage, done, total);
}

absl::StatusOr<v1::Run> Follow(const std::string& id, const Client& client) {
  ProgressBar bar;
  return client.WaitForRun(id, [&](const v1::Run& run) { ShowProgress(run, bar); });
}

absl::Status RequireFinished(const v1::Run& run) {
  if (run.state() == v1::Run::FINISHED) return absl::OkStatus();
  return absl::CancelledError(Cat("the run was cancelled. `steelyard runs resume ", run.id(),
                                  "` continues it, and `runs get` writes its draws"));
}

// Ctrl-C cancels the run. Any other signal leaves it going, as when a terminal is closed.
absl::StatusOr<v1::Run> StartAndFollow(const client::Model& model, const v1::FitOptions& options,
                                       const Client& client) {
  std::string id;
  const OnInterrupt cancel([&](int signal) {
    if (signal != SIGINT || id.empty() || client.is_private()) return;
    const absl::StatusOr<v1::Run> run = client.CancelRun(id);
    if (run.ok() && run->state() == v1::Run::FINISHED) return;
    Note(Cat("steelyard: ", (run.ok() ? RequireFinished(*run) : run.status()).message()));
  });
  {
    // A run that has begun must be known by its id before it can be cancelled.
    const auto lock = DelayInterrupts();
    ASSIGN_OR_RETURN(const v1::Run started, model.StartFit(options));
    id = started.id();
  }
  if (!client.is_private()) Note(Cat("Run ", id, " on ", client.address()));
  absl::StatusOr<v1::Run> run = Follow(id, client);
  if (!absl::IsNotFound(run.status())) return run;
  return absl::AbortedError(
      Cat("the run ", id, " has gone: it was deleted, or the server restarted without --data-dir"));
}

absl::Status Download(const v1::Run& run, const std::vector<Export::Format>& formats,
                      const Client& client, OutputFolder& folder) {
  Export request;
  request.set_id(run.id());
  request.mutable_formats()->Add(formats.begin(), formats.end());
  return client.ExportRun(request, [&](const v1::FileChunk& chunk) {
    return folder.Write(chunk.name(), chunk.data());
  });
}

// A server keeps a run's model, but neither its text nor the paths of its tables.
absl::StatusOr<client::Source> SourceOfRun(const v1::Run& run, const Client& client) {
  Export request;
  request.set_id(run.id());
  request.add_formats(Export::MODEL);
  std::string json;
  RETURN_IF_ERROR(client.ExportRun(request, [&](const v1::FileChunk& chunk) {
    json += chunk.data();
    return absl::OkStatus();
  }));
  client::Source source;
  if (!google::protobuf::util::JsonStringToMessage(json, &source.spec).ok())
    return absl::FailedPreconditionError("the run's model is newer than this program");
  *source.record.mutable_spec() = source.spec;
  *source.record.mutable_fit() = run.options();
  source.record.set_version(run.server_version());
  RETURN_IF_ERROR(client::NoteTables(source.spec, source));
  return source;
}

// The draws are put in place first, so that a report that fails cannot lose them.
absl::Status WriteRun(const v1::Run& run, client::Source source, const Arguments& arguments,
                      const Client& client, OutputFolder& folder) {
  const bool finished = run.state() == v1::Run::FINISHED;
  std::vector<Export::Format> formats = {Export::STAN_CSV};
  if (arguments.getdist) formats.push_back(Export::GETDIST);
  if (finished) formats.push_back(Export::SUMMARY);
  RETURN_IF_ERROR(Download(run, formats, client, folder));
  source.record.set_getdist(arguments.getdist);
  if (finished) RETURN_IF_ERROR(folder.WriteRecord(std::move(source), client));
  RETURN_IF_ERROR(folder.Commit(IsFileOfFit));
  if (!finished) return absl::OkStatus();
  RETURN_IF_ERROR(At("the chains are written, but not the report",
                     Download(run, {Export::REPORT}, client, folder)));
  return folder.Commit();
}

// The files come first, since printing to a closed pipe ends the process.
Outcome WriteAndShow(const v1::Run& run, const client::Source& source, const Arguments& arguments,
                     const Client& client, OutputFolder& folder) {
  const absl::Status written = WriteRun(run, source, arguments, client, folder);
  const bool finished = run.state() == v1::Run::FINISHED;
  const ExitCode code = finished ? Show(arguments, run.summary()) : Show(arguments, run);
  RETURN_IF_ERROR(written);
  Note(Cat(finished ? "Wrote summary.json, the chains and report.html in "
                    : "The run has not finished. Wrote its draws so far in ",
           folder.path().string()));
  return code;
}

}  // namespace

Outcome Fit(const Arguments& arguments, const Client& client) {
  OutputFolder folder(OutputPath(arguments));
  if (!arguments.detach) RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(client::Source source, ReadSource(arguments, client));
  ASSIGN_OR_RETURN(const client::Model model, LoadModel(source, client));
  *source.record.mutable_fit() = FitOptionsOf(arguments);
  if (arguments.detach) {
    ASSIGN_OR_RETURN(const v1::Run started, model.StartFit(FitOptionsOf(arguments)));
    v1::Id id;
    id.set_id(started.id());
    Print(arguments.json ? Json(id) : started.id() + "\n");
    return kDone;
  }
  ASSIGN_OR_RETURN(const v1::Run run, StartAndFollow(model, FitOptionsOf(arguments), client));
  RETURN_IF_ERROR(RequireFinished(run));
  return WriteAndShow(run, source, arguments, client, folder);
}

Outcome WatchRun(const Arguments& arguments, const Client& client) {
  ASSIGN_OR_RETURN(const v1::Run run, Follow(arguments.id, client));
  RETURN_IF_ERROR(RequireFinished(run));
  return Show(arguments, run.summary());
}

Outcome GetRun(const Arguments& arguments, const Client& client) {
  ASSIGN_OR_RETURN(const v1::Run run, client.GetRun(arguments.id));
  OutputFolder folder(OutputPath(arguments));
  RETURN_IF_ERROR(folder.CheckWritable());
  ASSIGN_OR_RETURN(const client::Source source, SourceOfRun(run, client));
  return WriteAndShow(run, source, arguments, client, folder);
}

Outcome CancelRun(const Arguments& arguments, const Client& client) {
  return Show(arguments, client.CancelRun(arguments.id));
}

Outcome ResumeRun(const Arguments& arguments, const Client& client) {
  v1::ResumeRunRequest request;
  request.set_id(arguments.id);
  if (arguments.fit.has_draws()) request.set_draws(arguments.fit.draws());
  return Show(arguments, client.ResumeRun(request));
}

}  // namespace steelyard::cli
