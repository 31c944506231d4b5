// The calls that compute for as long as they last, and keep nothing.

#include <utility>

#include "core/analysis/diagnose.h"
#include "core/analysis/optimize.h"
#include "core/analysis/predict.h"
#include "core/analysis/scan.h"
#include "core/io/writers.h"
#include "core/report/report.h"
#include "server/limits.h"
#include "server/points.h"
#include "server/service.h"
#include "server/streams.h"

namespace steelyard::server {
namespace {

absl::Status CheckTableCount(size_t count) {
  if (count <= kMostDrawTables) return absl::OkStatus();
  return OverLimit("draws may come from at most ", kMostDrawTables, " tables");
}

}  // namespace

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
  v1::Optimum optimum;
  RETURN_IF_ERROR(Aside(caller, [&](const Execution& execution) {
    ASSIGN_OR_RETURN(const auto model,
                     models_.Get(caller.user.name, request.model_id(), execution));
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
  RETURN_IF_ERROR(Aside(caller, [&](const Execution& execution) {
    ASSIGN_OR_RETURN(*response.mutable_grid(),
                     steelyard::Scan(*model, request.options(), execution));
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(send(response));
  if (!request.files()) return absl::OkStatus();
  return WriteScanFiles(response.grid(), model->info(), FilesTo(send));
}

absl::StatusOr<Points> Service::PointsFor(const Caller& caller, const Model& model,
                                          const v1::PredictRequest& request) {
  const bool from_run = !request.run_id().empty();
  const bool from_tables = !request.draws_table_ids().empty();
  if (int{from_run} + int{from_tables} + int{!request.at().empty()} > 1) {
    return BadInput("give one of a point, a run and tables of draws");
  }
  Points points;
  if (from_run) {
    ASSIGN_OR_RETURN(const v1::Run run, runs_.Get(caller.user, request.run_id()));
    Reservation memory(budget_);
    ASSIGN_OR_RETURN(const auto chains, runs_.records().ReadAllRows(run, memory));
    const std::vector<std::string> columns(run.columns().begin(), run.columns().end());
    for (const auto& rows : chains) {
      RETURN_IF_ERROR(AddDraws(model.info(), columns, rows, kMostPredictionPoints, points));
    }
  } else if (from_tables) {
    RETURN_IF_ERROR(CheckTableCount(request.draws_table_ids_size()));
    for (const std::string& id : request.draws_table_ids()) {
      ASSIGN_OR_RETURN(const auto draws, tables_.Get(caller.user.name, id, Promptly(caller)));
      RETURN_IF_ERROR(AddDraws(model.info(), *draws, kMostPredictionPoints, points));
    }
  } else {
    ASSIGN_OR_RETURN(points.emplace_back(), PointByName(model.info(), request.at()));
  }
  if (points.empty()) return BadInput("there are no draws to predict from");
  return points;
}

absl::Status Service::Predict(const Caller& caller, const v1::PredictRequest& request,
                              Send<v1::TablePart> send) {
  const std::string& owner = caller.user.name;
  ASSIGN_OR_RETURN(const auto model, models_.Get(owner, request.model_id(), Promptly(caller)));
  ASSIGN_OR_RETURN(const Points points, PointsFor(caller, *model, request));
  std::shared_ptr<const Table> inputs;
  if (!request.table_id().empty()) {
    ASSIGN_OR_RETURN(inputs, tables_.Get(owner, request.table_id(), Promptly(caller)));
  }
  Table prediction;
  Reservation memory(budget_);
  RETURN_IF_ERROR(Aside(caller, [&](const Execution& execution) {
    return memory.Offer([&](size_t bytes) {
      ASSIGN_OR_RETURN(prediction, steelyard::Predict(*model, request.options(), inputs, points,
                                                      execution, bytes));
      return absl::OkStatus();
    });
  }));
  memory.Settle(prediction.bytes());
  if (request.files()) return WritePredictionFiles(prediction, FilesTo(send));
  return SendColumns(prediction, send);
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
  RETURN_IF_ERROR(Aside(caller, [&](const Execution& execution) {
    ASSIGN_OR_RETURN(summary, steelyard::Diagnose(tables, execution));
    return absl::OkStatus();
  }));
  return summary;
}

}  // namespace steelyard::server
