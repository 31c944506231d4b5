#include <algorithm>
#include <array>
#include <cmath>

#include "core/analysis/predict/predict.h"
#include "core/model/blind.h"
#include "core/report/report.h"
#include "server/service/points.h"
#include "server/service/service.h"
#include "server/service/streams.h"

namespace steelyard::server {
namespace {

// Fills in the unsaved parameters that the draws lack, and returns whether there are any. Fails if
// the prediction changes with them.
absl::StatusOr<bool> DoWithoutMissing(const Model& model, const std::string& formula,
                                      absl::FunctionRef<absl::StatusOr<Table>(Draws)> predict_at,
                                      Points& points) {
  // Unconstrained positions, near and far, which no term is likely to treat alike.
  constexpr double kFilled = 0.73;
  constexpr std::array kOthers = {-1.31, 17.0, -19.0};
  const std::vector<double> incomplete = points.front();
  const std::string missing = FillMissing(model, kFilled, points);
  if (missing.empty()) return false;
  const absl::StatusOr<Table> first = predict_at(Draws(points).first(1));
  const auto is_same_at = [&](double position) {
    Points other = {incomplete};
    FillMissing(model, position, other);
    const absl::StatusOr<Table> second = predict_at(other);
    return first.ok() ? second.ok() && first->HasSameCells(*second) : !second.ok();
  };
  if (!ReadsUnsaved(formula, model.spec(), model.info()) &&
      std::ranges::all_of(kOthers, is_same_at))
    return true;
  return BadInput("the prediction reads parameters with save = false, and the draws have none of ",
                  "them, such as ", Quoted(missing), ". Predict from the run itself, or save them");
}

// Blanks the rows that are a blinded parameter itself, as a line is its intercept at zero. `probe`
// is the same prediction at `point` alone.
void BlankBlindedRows(const Model& model, std::span<const double> point, const Table& probe,
                      Table& prediction) {
  const std::vector<double>& means = probe.Find("mean")->numbers;
  const auto results = std::ranges::find(prediction.columns, "mean", &Column::name);
  for (size_t i = 0; i < point.size(); ++i) {
    if (model.info().parameters(i).blind_scale() == 0) continue;
    for (size_t row = 0; row < means.size(); ++row) {
      if (std::abs(means[row] - point[i]) > 1e-12 * std::abs(point[i])) continue;
      for (auto column = results; column != prediction.columns.end(); ++column)
        column->numbers[row] = kNaN;
    }
  }
}

}  // namespace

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
    ASSIGN_OR_RETURN(const Blinding of_run, runs_.BlindingOf(run.id()));
    ASSIGN_OR_RETURN(const v1::ModelInfo info, models_.Info(caller.user.name, request.model_id()));
    if (of_run.hides() && run.model_id() != info.id())
      return BadInput("the run is blinded, so only its own model can predict from it");
    ASSIGN_OR_RETURN(const RunModel origin, runs_.records().ReadModel(run.id()));
    ASSIGN_OR_RETURN(const auto chains, runs_.records().ReadWholeRows(run, origin.info));
    for (const auto& rows : chains) {
      RETURN_IF_ERROR(
          AddDraws(model.info(), run, origin.info, rows, kMostPredictionPoints, points));
    }
  } else if (from_tables) {
    RETURN_IF_ERROR(CheckTableCount(request.draws_table_ids_size()));
    for (const std::string& id : request.draws_table_ids()) {
      ASSIGN_OR_RETURN(const auto draws, tables_.Get(caller.user.name, id, caller.execution));
      RETURN_IF_ERROR(AddDraws(model, *draws, kMostPredictionPoints, points));
    }
  } else {
    Blinding::Values at = request.at();
    Blinding(model).Reveal(at);
    ASSIGN_OR_RETURN(points.emplace_back(), PointByName(model.info(), at));
  }
  if (points.empty()) return BadInput("there are no draws to predict from");
  return points;
}

absl::Status Service::Predict(const Caller& caller, const v1::PredictRequest& request,
                              Send<v1::TablePart> send) {
  const std::string& owner = caller.user.name;
  ASSIGN_OR_RETURN(const auto model, models_.Get(owner, request.model_id(), caller.execution));
  const Blinding blinding(*model);
  if (blinding.hides() && ReadsBlinded(request.options().formula(), model->spec(), model->info()))
    return BadInput("the formula reads a blinded parameter, and would give it away");
  ASSIGN_OR_RETURN(Points points, PointsFor(caller, *model, request));
  std::shared_ptr<const Table> inputs;
  if (!request.table_id().empty()) {
    ASSIGN_OR_RETURN(inputs, tables_.Get(owner, request.table_id(), caller.execution));
  }
  const auto predict_at = [&](Draws some) {
    return steelyard::Predict(*model, request.options(), inputs, some, caller.execution,
                              budget_.limit());
  };
  ASSIGN_OR_RETURN(const bool incomplete,
                   DoWithoutMissing(*model, request.options().formula(), predict_at, points));
  absl::StatusOr<Table> prediction = predict_at(points);
  RETURN_IF_ERROR(blinding.Hide(prediction.status()));
  RETURN_IF_ERROR(caller.execution.status());
  if (blinding.hides()) {
    const absl::StatusOr<Table> probe = predict_at(Draws(points).first(1));
    RETURN_IF_ERROR(blinding.Hide(probe.status()));
    BlankBlindedRows(*model, points.front(), *probe, *prediction);
  }
  if (!request.files()) return SendColumns(*prediction, send);
  const std::vector<Residuals> data =
      blinding.hides() || incomplete
          ? std::vector<Residuals>()
          : DataOfPrediction(*model, request.options(), points, caller.execution);
  return WritePredictionFiles(*prediction, data, NameOfModel(model->spec()), FilesTo(send));
}

}  // namespace steelyard::server
