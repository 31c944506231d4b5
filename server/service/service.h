// The calls of service.proto, free of any transport: gRPC and UM-Bridge both come here.
// Thread-safe. Every handler blocks until it is done, or until its caller is gone.
#pragma once

#include <cstddef>
#include <memory>
#include <stop_token>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/parallel.h"
#include "server/catalog/models.h"
#include "server/catalog/tables.h"
#include "server/jobs/runs.h"
#include "server/jobs/scheduler.h"
#include "server/store/store.h"
#include "server/system/access.h"
#include "server/system/budget.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

struct Caller {
  const User& user;
  // Requested when the call is cancelled or its deadline passes.
  std::stop_token stop = {};
};

// Sends one message of a stream. An error means that the caller is gone.
template <typename Message>
using Send = absl::FunctionRef<absl::Status(const Message&)>;

// Fills in the next message of a stream, or returns false after the last.
template <typename Message>
using Receive = absl::FunctionRef<absl::StatusOr<bool>(Message&)>;

struct ServiceOptions {
  int threads = 1;
  size_t memory_bytes = size_t{8} << 30;
  TableLimits table_limits = {};
};

class Service {
 public:
  template <typename Message>
  using Reply = absl::StatusOr<Message>;

  Service(std::unique_ptr<Store> store, const ServiceOptions& options);

  // Cleans up after the last server and takes up its runs. Call it once, before any handler.
  absl::Status Recover();

  const Budget& budget() const { return budget_; }
  Runs& runs() { return runs_; }

  Reply<v1::ServerInfo> GetServerInfo(const Caller& caller, const v1::Empty& request);
  Reply<v1::FunctionList> ListFunctions(const Caller& caller, const v1::Empty& request);

  Reply<v1::TableInfo> UploadTable(const Caller& caller, Receive<v1::UploadTableRequest> receive);
  Reply<v1::TableInfo> GetTable(const Caller& caller, const v1::Id& request);
  Reply<v1::TableList> ListTables(const Caller& caller, const v1::Empty& request);
  Reply<v1::Empty> DeleteTable(const Caller& caller, const v1::Id& request);

  Reply<v1::ModelSpec> ParseModel(const Caller& caller, const v1::ModelFile& request);
  Reply<v1::ModelFile> SuggestModel(const Caller& caller, const v1::SuggestModelRequest& request);
  Reply<v1::ModelInfo> CreateModel(const Caller& caller, const v1::ModelSpec& request);
  Reply<v1::ModelInfo> GetModel(const Caller& caller, const v1::Id& request);
  Reply<v1::ModelList> ListModels(const Caller& caller, const v1::Empty& request);
  Reply<v1::Empty> DeleteModel(const Caller& caller, const v1::Id& request);

  Reply<v1::EvaluateResponse> Evaluate(const Caller& caller, const v1::EvaluateRequest& request);

  // In analyses.cc, prediction.cc and calibration.cc.
  absl::Status Simulate(const Caller& caller, const v1::SimulateRequest& request,
                        Send<v1::TablePart> send);
  Reply<v1::Optimum> Optimize(const Caller& caller, const v1::OptimizeRequest& request);
  absl::Status Scan(const Caller& caller, const v1::ScanRequest& request,
                    Send<v1::ScanResponse> send);
  absl::Status Predict(const Caller& caller, const v1::PredictRequest& request,
                       Send<v1::TablePart> send);
  absl::Status Calibrate(const Caller& caller, const v1::CalibrateRequest& request,
                         Send<v1::CalibrateResponse> send);
  Reply<v1::Calibration> SummarizeTrials(const Caller& caller, const v1::TrialList& request);
  Reply<v1::FitSummary> Diagnose(const Caller& caller, const v1::DiagnoseRequest& request);

  Reply<v1::Run> StartRun(const Caller& caller, const v1::StartRunRequest& request);
  Reply<v1::Run> GetRun(const Caller& caller, const v1::Id& request);
  Reply<v1::RunList> ListRuns(const Caller& caller, const v1::Empty& request);
  absl::Status WatchRun(const Caller& caller, const v1::WatchRunRequest& request,
                        Send<v1::WatchRunResponse> send);
  Reply<v1::Run> CancelRun(const Caller& caller, const v1::Id& request);
  Reply<v1::Run> ResumeRun(const Caller& caller, const v1::ResumeRunRequest& request);
  Reply<v1::Empty> DeleteRun(const Caller& caller, const v1::Id& request);
  // In export.cc.
  absl::Status ExportRun(const Caller& caller, const v1::ExportRunRequest& request,
                         Send<v1::FileChunk> send);

 private:
  // For work that a caller is waiting on.
  Execution Promptly(const Caller& caller) { return {.pool = &pool_, .stop = caller.stop}; }
  // For work that may take long, and so must not hold the threads that Evaluate uses.
  // Given the model that it evaluates, it gets no more threads than there is memory for.
  absl::Status Aside(const Caller& caller, const Model* model,
                     absl::FunctionRef<absl::Status(const Execution&)> work);

  absl::StatusOr<std::vector<std::vector<double>>> PointsFor(const Caller& caller,
                                                             const Model& model,
                                                             const v1::PredictRequest& request);

  std::unique_ptr<Store> store_;
  Budget budget_;
  ThreadPool pool_;
  Tables tables_;
  Models models_;
  Scheduler scheduler_;
  Runs runs_;
};

}  // namespace steelyard::server
