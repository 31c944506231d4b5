// The calls that compute for as long as they last, and keep nothing.

#include <utility>

#include "core/analysis/fit/diagnose.h"
#include "core/analysis/optimize/optimize.h"
#include "core/analysis/optimize/scan.h"
#include "core/io/chains/writers.h"
#include "core/report/report.h"
#include "server/service/points.h"
#include "server/service/service.h"
#include "server/transport/streams.h"

namespace steelyard::server {

absl::Status Service::Simulate(const Caller& caller, const v1::SimulateRequest& request,
                               Send<v1::TablePart> send) {
  const Execution execution = Promptly(caller);
  ASSIGN_OR_RETURN(const TableMap tables,
                   models_.TablesOf(caller.user.name, request.spec(), execution));
  Table table;
  Reservation memory(budget_);
  RETURN_IF_ERROR(memory.Offer([&](size_t bytes) {
    ASSIGN_OR_RETURN(
        table, KeptTable(request.spec(), request.table(), tables, execution, {.bytes = bytes}));
    return execution.status();
  }));
  memory.Settle(table.bytes());
  if (request.files()) return WriteCsv(request.table() + ".csv", table, FilesTo(send));
  return SendColumns(table, send);
}

Service::Reply<v1::Optimum> Service::Optimize(const Caller& caller,
                                              const v1::OptimizeRequest& request) {
  ASSIGN_OR_RETURN(const auto model,
                   models_.Get(caller.user.name, request.model_id(), Promptly(caller)));
  v1::Optimum optimum;
  RETURN_IF_ERROR(Aside(caller, model.get(), [&](const Execution& execution) {
    ASSIGN_OR_RETURN(optimum, steelyard::Optimize(*model, request.options(), execution));
    return absl::OkStatus();
  }));
  return optimum;
}

absl::Status Service::Scan(const Caller& caller, const v1::ScanRequest& request,
                           Send<v1::ScanResponse> send) {
  ASSIGN_OR_RETURN(const auto model,
                   models_.Get(caller.user.name, request.model_id(), Promptly(caller)));
  v1::ScanResponse response;
  RETURN_IF_ERROR(Aside(caller, model.get(), [&](const Execution& execution) {
    ASSIGN_OR_RETURN(*response.mutable_grid(),
                     steelyard::Scan(*model, request.options(), execution));
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(send(response));
  if (!request.files()) return absl::OkStatus();
  return WriteScanFiles(response.grid(), model->info(), FilesTo(send));
}

Service::Reply<v1::FitSummary> Service::Diagnose(const Caller& caller,
                                                 const v1::DiagnoseRequest& request) {
  RETURN_IF_ERROR(CheckTableCount(request.table_ids_size()));
  std::vector<std::shared_ptr<const Table>> tables;
  size_t bytes = 0;
  for (const std::string& id : request.table_ids()) {
    ASSIGN_OR_RETURN(tables.emplace_back(), tables_.Get(caller.user.name, id, Promptly(caller)));
    bytes += tables.back()->bytes();
  }
  Reservation memory(budget_);
  RETURN_IF_ERROR(memory.Resize(kDrawCopies * bytes, "working on the draws"));
  v1::FitSummary summary;
  RETURN_IF_ERROR(Aside(caller, nullptr, [&](const Execution& execution) {
    ASSIGN_OR_RETURN(summary, steelyard::Diagnose(tables, execution));
    return absl::OkStatus();
  }));
  return summary;
}

}  // namespace steelyard::server
