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
  return steelyard::Optimize(*model, request.options(), caller.execution);
}

absl::Status Service::Scan(const Caller& caller, const v1::ScanRequest& request,
                           Send<v1::ScanResponse> send) {
  ASSIGN_OR_RETURN(const auto model,
                   models_.Get(caller.user.name, request.model_id(), caller.execution));
  v1::ScanResponse response;
  ASSIGN_OR_RETURN(*response.mutable_grid(),
                   steelyard::Scan(*model, request.options(), caller.execution));
  RETURN_IF_ERROR(caller.execution.status());
  RETURN_IF_ERROR(send(response));
  if (!request.files()) return absl::OkStatus();
  return WriteScanFiles(response.grid(), model->info(), FilesTo(send));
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
