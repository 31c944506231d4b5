#include <vector>

#include "core/analysis/calibrate/calibrate.h"
#include "core/report/report.h"
#include "server/service/service.h"
#include "server/transport/streams.h"

namespace steelyard::server {

absl::Status Service::Calibrate(const Caller& caller, const v1::CalibrateRequest& request,
                                Send<v1::CalibrateResponse> send) {
  ASSIGN_OR_RETURN(const TableMap tables,
                   models_.TablesOf(caller.user.name, request.spec(), Promptly(caller)));
  std::vector<v1::Trial> trials;
  const auto report = [&](const v1::Trial& trial) {
    v1::CalibrateResponse response;
    *response.mutable_trial() = trials.emplace_back(trial);
    return send(response);
  };
  RETURN_IF_ERROR(Aside(caller, nullptr, [&](const Execution& execution) {
    absl::Status status;
    return Reservation(budget_).Offer([&](size_t bytes) {
      // Trials that were sent cannot be taken back.
      if (!trials.empty()) return status;
      const size_t at_once = execution.pool->threads();
      return status = RunTrials(request.spec(), tables, request.options(), report, execution,
                                {.bytes = bytes / at_once});
    });
  }));
  v1::CalibrateResponse response;
  ASSIGN_OR_RETURN(*response.mutable_calibration(), steelyard::SummarizeTrials(trials));
  RETURN_IF_ERROR(send(response));
  if (!request.files()) return absl::OkStatus();
  return WriteCalibrationFiles(response.calibration(), trials, FilesTo(send));
}

Service::Reply<v1::Calibration> Service::SummarizeTrials(const Caller&,
                                                         const v1::TrialList& request) {
  const std::vector<v1::Trial> trials(request.trials().begin(), request.trials().end());
  return steelyard::SummarizeTrials(trials);
}

}  // namespace steelyard::server
