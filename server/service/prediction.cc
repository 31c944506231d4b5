#include "core/analysis/predict/predict.h"
#include "core/report/report.h"
#include "server/service/points.h"
#include "server/service/service.h"
#include "server/service/streams.h"

namespace steelyard::server {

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
    ASSIGN_OR_RETURN(const auto chains, runs_.records().ReadAllRows(run));
    const std::vector<std::string> columns(run.columns().begin(), run.columns().end());
    for (const auto& rows : chains) {
      RETURN_IF_ERROR(AddDraws(model.info(), columns, rows, kMostPredictionPoints, points));
    }
  } else if (from_tables) {
    RETURN_IF_ERROR(CheckTableCount(request.draws_table_ids_size()));
    for (const std::string& id : request.draws_table_ids()) {
      ASSIGN_OR_RETURN(const auto draws, tables_.Get(caller.user.name, id, caller.execution));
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
  ASSIGN_OR_RETURN(const auto model, models_.Get(owner, request.model_id(), caller.execution));
  ASSIGN_OR_RETURN(const Points points, PointsFor(caller, *model, request));
  std::shared_ptr<const Table> inputs;
  if (!request.table_id().empty()) {
    ASSIGN_OR_RETURN(inputs, tables_.Get(owner, request.table_id(), caller.execution));
  }
  ASSIGN_OR_RETURN(const Table prediction,
                   steelyard::Predict(*model, request.options(), inputs, points, caller.execution,
                                      budget_.limit()));
  RETURN_IF_ERROR(caller.execution.status());
  if (request.files()) return WritePredictionFiles(prediction, FilesTo(send));
  return SendColumns(prediction, send);
}

}  // namespace steelyard::server
