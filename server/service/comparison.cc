// The calls that work on the draws of finished fits.

#include "core/analysis/blinding/blinding.h"
#include "core/analysis/compare/compare.h"
#include "core/analysis/compare/pointwise.h"
#include "core/report/report.h"
#include "server/service/points.h"
#include "server/service/service.h"
#include "server/service/streams.h"

namespace steelyard::server {

absl::Status Service::Compare(const Caller& caller, const v1::CompareRequest& request,
                              Send<v1::CompareResponse> send) {
  RETURN_IF_ERROR(CheckComparedCount(request.fits_size()));
  std::vector<FitToCompare> fits;
  for (const v1::CompareRequest::Fit& asked : request.fits()) {
    FitToCompare& fit = fits.emplace_back();
    fit.name = asked.name();
    fit.chains = asked.draws_table_ids_size();
    fit.summary = asked.summary();
    ASSIGN_OR_RETURN(fit.model, models_.Get(caller.user.name, asked.model_id(), caller.execution));
    RETURN_IF_ERROR(CheckTableCount(fit.chains));
    for (const std::string& id : asked.draws_table_ids()) {
      ASSIGN_OR_RETURN(const auto draws, tables_.Get(caller.user.name, id, caller.execution));
      RETURN_IF_ERROR(
          At(fit.name, AddDraws(*fit.model, *draws, kMostComparedDraws / fit.chains, fit.draws)));
    }
    FillMissing(*fit.model, 0, fit.draws);
  }
  ASSIGN_OR_RETURN(ComparisonResult result, steelyard::Compare(fits, caller.execution));
  RETURN_IF_ERROR(HideComparison(fits, result.comparison));
  v1::CompareResponse response;
  *response.mutable_comparison() = result.comparison;
  RETURN_IF_ERROR(send(response));
  if (!request.files()) return absl::OkStatus();
  return WriteComparisonFiles(result, fits, FilesTo(send));
}

absl::Status Service::GetPointwise(const Caller& caller, const v1::Id& request,
                                   Send<v1::TablePart> send) {
  ASSIGN_OR_RETURN(const v1::Run run, runs_.Get(caller.user, request.id()));
  if (!run.has_summary()) return absl::FailedPreconditionError("the run has not finished");
  ASSIGN_OR_RETURN(const auto model, models_.Get(run.owner(), run.model_id(), caller.execution));
  ASSIGN_OR_RETURN(const auto chains, runs_.records().ReadWholeRows(run, model->info()));
  Points points;
  for (const auto& rows : chains)
    RETURN_IF_ERROR(AddDraws(model->info(), run, model->info(), rows, rows.size(), points));
  if (std::ssize(points) <
      run.summary().chains() * run.summary().draws() * std::max(run.options().walkers(), 1)) {
    return absl::FailedPreconditionError(
        "that needs every draw of the parameters with save = false, and only some were kept");
  }

  const Observations observations(*model, points.front(), caller.execution);
  std::vector<Table> tables(2);
  ASSIGN_OR_RETURN(tables[0].columns.emplace_back(Column{"log_likelihood"}).numbers,
                   observations.LogLikelihoods(points, caller.execution));
  tables[1].columns.push_back(observations.TermNames());
  for (const Observations::OfTerm& of : observations.terms()) {
    for (Column& column : tables.emplace_back(observations.Describe(of, caller.execution)).columns)
      column.name = Cat(model->info().terms(of.term).name(), "/", column.name);
  }
  for (const Table& table : tables) RETURN_IF_ERROR(SendColumns(table, send));
  return absl::OkStatus();
}

}  // namespace steelyard::server
