// The calls of service.proto, free of any transport: gRPC and UM-Bridge both come here.
// Thread-safe.
//
// A handler runs as a task of its caller's job, which shares the cores and measures its memory. If
// it runs short of memory before it has sent anything, it is called again once there is room.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/parallel.h"
#include "server/catalog/models.h"
#include "server/catalog/tables.h"
#include "server/jobs/runs.h"
#include "server/sharing/budget.h"
#include "server/sharing/scheduler.h"
#include "server/store/store.h"
#include "server/system/access.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

struct Caller {
  const User& user;
  Job& job;
  // It stops when the call is cancelled or its deadline passes.
  Execution execution;
};

// Sends one message of a stream. An error means that the caller is gone.
template <typename Message>
using Send = absl::FunctionRef<absl::Status(const Message&)>;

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

  Budget& budget() { return budget_; }
  Scheduler& scheduler() { return scheduler_; }
  // UploadTable and WatchRun mostly wait, so they go in steps: see Tables::Incoming and RunWatch.
  Tables& tables() { return tables_; }
  Runs& runs() { return runs_; }

  Reply<v1::ServerInfo> GetServerInfo(const Caller& caller, const v1::Empty& request);
  Reply<v1::FunctionList> ListFunctions(const Caller& caller, const v1::Empty& request);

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
  absl::Status ProfileLikelihood(const Caller& caller, const v1::ProfileRequest& request,
                                 Send<v1::ProfileResponse> send);
  absl::Status Predict(const Caller& caller, const v1::PredictRequest& request,
                       Send<v1::TablePart> send);
  absl::Status Calibrate(const Caller& caller, const v1::CalibrateRequest& request,
                         Send<v1::CalibrateResponse> send);
  Reply<v1::Calibration> SummarizeTrials(const Caller& caller, const v1::TrialList& request);
  Reply<v1::FitSummary> Diagnose(const Caller& caller, const v1::DiagnoseRequest& request);
  // In comparison.cc.
  absl::Status Compare(const Caller& caller, const v1::CompareRequest& request,
                       Send<v1::CompareResponse> send);
  absl::Status GetPointwise(const Caller& caller, const v1::Id& request, Send<v1::TablePart> send);

  Reply<v1::Run> StartRun(const Caller& caller, const v1::StartRunRequest& request);
  Reply<v1::Run> GetRun(const Caller& caller, const v1::Id& request);
  Reply<v1::RunList> ListRuns(const Caller& caller, const v1::Empty& request);
  Reply<v1::Run> CancelRun(const Caller& caller, const v1::Id& request);
  Reply<v1::Run> ResumeRun(const Caller& caller, const v1::ResumeRunRequest& request);
  Reply<v1::Empty> DeleteRun(const Caller& caller, const v1::Id& request);
  // In export.cc.
  absl::Status ExportRun(const Caller& caller, const v1::ExportRunRequest& request,
                         Send<v1::FileChunk> send);

 private:
  // A run as its user may see it.
  Reply<v1::Run> Shown(Reply<v1::Run> run);
  absl::StatusOr<std::vector<std::vector<double>>> PointsFor(const Caller& caller,
                                                             const Model& model,
                                                             const v1::PredictRequest& request);

  std::unique_ptr<Store> store_;
  Budget budget_;
  Scheduler scheduler_;
  Tables tables_;
  Models models_;
  Runs runs_;
};

}  // namespace steelyard::server
