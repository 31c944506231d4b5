// The calls that compute for as long as they last, and keep nothing.

#include <utility>

#include "core/analysis/fit/diagnose.h"
#include "core/analysis/optimize/optimize.h"
#include "core/analysis/optimize/scan.h"
#include "core/io/chains/writers.h"
#include "core/report/report.h"
#include "server/service/points.h"
#include "server/service/service.h"
#include "server/service/streams.h"

namespace steelyard::server {

absl::Status Service::Simulate(const Caller& caller, const v1::SimulateRequest& request,
                               Send<v1::TablePart> send) {
  ASSIGN_OR_RETURN(const TableMap tables,
                   models_.TablesOf(caller.user.name, request.spec(), caller.execution));
  ASSIGN_OR_RETURN(const Table table, KeptTable(request.spec(), request.table(), tables,
                                                caller.execution, {.bytes = budget_.limit()}));
  RETURN_IF_ERROR(caller.execution.status());
  if (request.files()) return WriteCsv(request.table() + ".csv", table, FilesTo(send));
  return SendColumns(table, send);
}

Service::Reply<v1::Optimum> Service::Optimize(const Caller& caller,
                                              const v1::OptimizeRequest& request) {
  ASSIGN_OR_RETURN(const auto model,
                   models_.Get(caller.user.name, request.model_id(), caller.execution));
  const Blinding blinding(*model);
  Reply<v1::Optimum> optimum = steelyard::Optimize(*model, request.options(), caller.execution);
  RETURN_IF_ERROR(blinding.Hide(optimum.status()));
  blinding.Hide(*optimum);
  return optimum;
}

absl::Status Service::Scan(const Caller& caller, const v1::ScanRequest& request,
                           Send<v1::ScanResponse> send) {
  ASSIGN_OR_RETURN(const auto model,
                   models_.Get(caller.user.name, request.model_id(), caller.execution));
  const Blinding blinding(*model);
  v1::ScanOptions options = request.options();
  blinding.Reveal(*options.mutable_axes());
  blinding.Reveal(*options.mutable_at());
  absl::StatusOr<v1::ScanGrid> grid = steelyard::Scan(*model, options, caller.execution);
  RETURN_IF_ERROR(blinding.Hide(grid.status()));
  blinding.Hide(*grid, request.options().axes());
  v1::ScanResponse response;
  *response.mutable_grid() = *std::move(grid);
  RETURN_IF_ERROR(send(response));
  if (!request.files()) return absl::OkStatus();
  v1::ModelInfo info = model->info();
  blinding.Hide(info);
  return WriteScanFiles(response.grid(), info, NameOfModel(model->spec()), FilesTo(send));
}

absl::Status Service::ProfileLikelihood(const Caller& caller, const v1::ProfileRequest& request,
                                        Send<v1::ProfileResponse> send) {
  ASSIGN_OR_RETURN(const auto model,
                   models_.Get(caller.user.name, request.model_id(), caller.execution));
  const Blinding blinding(*model);
  v1::ProfileOptions options = request.options();
  blinding.Reveal(*options.mutable_axes());
  absl::StatusOr<ProfileResult> result =
      steelyard::ProfileLikelihood(*model, options, caller.execution);
  RETURN_IF_ERROR(blinding.Hide(result.status()));
  blinding.Hide(*result, request.options().axes());
  v1::ProfileResponse response;
  *response.mutable_profile() = result->profile;
  RETURN_IF_ERROR(send(response));
  if (!request.files()) return absl::OkStatus();
  v1::ModelInfo info = model->info();
  blinding.Hide(info);
  return WriteProfileFiles(*result, info, NameOfModel(model->spec()), FilesTo(send));
}

Service::Reply<v1::FitSummary> Service::Diagnose(const Caller& caller,
                                                 const v1::DiagnoseRequest& request) {
  RETURN_IF_ERROR(CheckTableCount(request.table_ids_size()));
  std::vector<std::shared_ptr<const Table>> tables;
  for (const std::string& id : request.table_ids()) {
    ASSIGN_OR_RETURN(tables.emplace_back(), tables_.Get(caller.user.name, id, caller.execution));
  }
  return steelyard::Diagnose(tables, caller.execution);
}

}  // namespace steelyard::server
