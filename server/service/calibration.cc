#include <vector>

#include "core/analysis/calibrate/calibrate.h"
#include "core/report/report.h"
#include "server/service/service.h"
#include "server/service/streams.h"

namespace steelyard::server {

absl::Status Service::Calibrate(const Caller& caller, const v1::CalibrateRequest& request,
                                Send<v1::CalibrateResponse> send) {
  ASSIGN_OR_RETURN(const TableMap tables,
                   models_.TablesOf(caller.user.name, request.spec(), caller.execution));
  const Blinding blinding = Blinding::OfMocks(request.spec());
  std::vector<v1::Trial> trials;
  const auto report = [&](const v1::Trial& trial) {
    const Exempt exempt;
    v1::CalibrateResponse response;
    blinding.Hide(trials.emplace_back(trial));
    *response.mutable_trial() = trials.back();
    return send(response);
  };
  // If memory runs short, it goes on after the trials that were sent.
  RETURN_IF_ERROR(caller.job.WithinBudget("the calibration", caller.execution.stop, [&] {
    v1::CalibrateOptions rest = request.options();
    const int done = static_cast<int>(trials.size());
    if (done > 0 && done == rest.trials()) return absl::OkStatus();
    rest.set_first_trial(rest.first_trial() + done);
    if (rest.trials() > 0) rest.set_trials(rest.trials() - done);
    return blinding.Hide(RunTrials(request.spec(), tables, rest, report, caller.execution,
                                   {.bytes = budget_.limit()}));
  }));
  v1::CalibrateResponse response;
  ASSIGN_OR_RETURN(*response.mutable_calibration(), steelyard::SummarizeTrials(trials));
  RETURN_IF_ERROR(send(response));
  if (!request.files()) return absl::OkStatus();
  return WriteCalibrationFiles(response.calibration(), trials, NameOfModel(request.spec()),
                               FilesTo(send));
}

Service::Reply<v1::Calibration> Service::SummarizeTrials(const Caller&,
                                                         const v1::TrialList& request) {
  const std::vector<v1::Trial> trials(request.trials().begin(), request.trials().end());
  return steelyard::SummarizeTrials(trials);
}

}  // namespace steelyard::server
