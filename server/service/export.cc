// A run's results as files.

#include <set>

#include <algorithm>
#include <functional>
#include "core/analysis/fit/unsaved.h"
#include "core/io/chains/writers.h"
#include "core/io/message_json.h"
#include "core/report/report.h"
#include "server/service/service.h"
#include "server/service/streams.h"

namespace steelyard::server {
namespace {

using Export = v1::ExportRunRequest;

absl::StatusOr<std::set<int>> FormatsOf(const Export& request, const v1::Run& run) {
  std::set<int> formats(request.formats().begin(), request.formats().end());
  if (formats.empty()) {
    formats = {Export::STAN_CSV};
    if (run.has_summary()) formats.insert({Export::SUMMARY, Export::REPORT});
  }
  for (const int format : formats) {
    if (!Export::Format_IsValid(format)) return BadInput("format ", format, " is not a known one");
    if (run.has_summary() || (format != Export::SUMMARY && format != Export::REPORT)) continue;
    return absl::FailedPreconditionError(
        Cat("run ", run.id(), " has not finished, so it has draws but no summary or report"));
  }
  return formats;
}

absl::Status WriteSpec(const v1::ModelSpec& spec, const FileSink& sink) {
  const std::string json = MessageJson(spec, /*indented=*/true, /*with_defaults=*/false);
  return WriteBytes("model.json", json, sink);
}

LogJacobian LogJacobianOf(const Model& model, const Blinding& blinding) {
  return [&](std::span<const double> shown) {
    const Parameters& parameters = model.parameters();
    // Unsaved parameters add only a constant.
    std::vector<double> point(parameters.size());
    parameters.Constrain(point, point);
    for (size_t i = 0, next = 0; i < point.size(); ++i) {
      const v1::ParameterInfo& info = model.info().parameters(i);
      if (!info.unsaved()) point[i] = shown[next++] - blinding.ShownOffset(info.name());
    }
    std::vector<double> free(point.size());
    std::vector<double> again(point.size());
    parameters.Unconstrain(point, free);
    return parameters.Constrain(free, again);
  };
}

}  // namespace

absl::Status Service::ExportRun(const Caller& caller, const Export& request,
                                Send<v1::FileChunk> send) {
  ASSIGN_OR_RETURN(const v1::Run run, runs_.Get(caller.user, request.id()));
  ASSIGN_OR_RETURN(const std::set<int> formats, FormatsOf(request, run));
  ASSIGN_OR_RETURN(const auto chains, runs_.records().ReadKeptRows(run));

  ASSIGN_OR_RETURN(const Blinding blinding, runs_.BlindingOf(run.id()));
  const ShownRun shown(blinding, run, chains);

  const FileSink sink = FilesTo(send);
  if (formats.contains(Export::SUMMARY)) RETURN_IF_ERROR(WriteSummary(shown.run().summary(), sink));
  if (formats.contains(Export::STAN_CSV))
    RETURN_IF_ERROR(WriteStanCsv(shown.run(), shown.chains(), sink));
  if (formats.contains(Export::MODEL)) {
    ASSIGN_OR_RETURN(const RunModel origin, runs_.records().ReadModel(run.id()));
    RETURN_IF_ERROR(WriteSpec(origin.spec, sink));
  }

  // These need the model, for which they may have to wait although other files have been sent.
  for (const int format : {Export::GETDIST, Export::REPORT}) {
    if (!formats.contains(format)) continue;
    bool begun = false;
    const FileSink noting = [&](std::string_view name, std::string_view piece) {
      begun = true;
      return sink(name, piece);
    };
    const auto write = [&] {
      ASSIGN_OR_RETURN(RunModel origin, runs_.records().ReadModel(run.id()));
      // The model may have been deleted, and even its tables. A report can do without them.
      auto model = models_.Get(run.owner(), run.model_id(), caller.execution);
      if (absl::IsNotFound(model.status())) {
        model = models_.Build(run.owner(), origin.spec, caller.execution);
      }
      if (format == Export::GETDIST) {
        RETURN_IF_ERROR(At("GetDist files need the run's model", model.status()));
        blinding.Hide(origin.info);
        auto& listed = *origin.info.mutable_parameters();
        listed.erase(
            std::remove_if(listed.begin(), listed.end(), std::mem_fn(&v1::ParameterInfo::unsaved)),
            listed.end());
        return WriteGetDist(shown.run(), shown.chains(), origin.info, noting,
                            LogJacobianOf(**model, blinding));
      }
      if (!absl::IsNotFound(model.status())) RETURN_IF_ERROR(model.status());
      RunStore::ChainRows whole;
      if (CountUnsaved(origin.info) > 0) {
        ASSIGN_OR_RETURN(whole, runs_.records().ReadWholeRows(run, origin.info));
      }
      return WriteFitReport(run, chains, whole.empty() ? chains : whole,
                            model.ok() ? model->get() : nullptr, blinding, noting,
                            caller.execution);
    };
    RETURN_IF_ERROR(caller.job.WithinBudget(format == Export::REPORT ? "the report" : "the export",
                                            caller.execution.stop, write, [&] { return !begun; }));
  }
  return absl::OkStatus();
}

}  // namespace steelyard::server
