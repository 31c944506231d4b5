// The C++ client of a Steelyard server.
//
//   auto client = steelyard::client::Client::Connect();
//   auto model = steelyard::client::Model::Load(*client, "toy.toml");    // client/cpp/model.h
//   auto value = model->LogLikelihood(theta);
//
// Requests and results are the messages of proto/steelyard/v1, which describe each field. Bad
// input is INVALID_ARGUMENT. A call waits for a server that is restarting or busy, and then fails
// with UNAVAILABLE. Copies of a Client share one connection, which any thread may use; a private
// server ends with the last copy. gRPC does not survive fork(): connect in the child.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/options.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::client {

class Connection;

// Takes the messages of a stream, in order. Its error ends the call, and is returned.
template <typename Message>
using Receiver = std::function<absl::Status(const Message&)>;

struct NumberColumn {
  std::string name;
  std::span<const double> values;
};

class Client {
 public:
  static absl::StatusOr<Client> Connect(const ConnectOptions& options = {});

  const std::string& address() const;
  bool is_private() const;
  absl::StatusOr<v1::ServerInfo> GetServerInfo() const;
  absl::StatusOr<v1::FunctionList> ListFunctions() const;

  // Tables. Nothing is sent that the server already has.
  absl::StatusOr<v1::TableInfo> UploadFiles(const std::vector<std::filesystem::path>& paths,
                                            const v1::TableFormat& format = {}) const;
  absl::StatusOr<v1::TableInfo> UploadColumns(const std::vector<NumberColumn>& columns,
                                              const v1::TableFormat& format = {}) const;
  absl::StatusOr<v1::TableInfo> GetTable(const std::string& id) const;
  absl::StatusOr<v1::TableList> ListTables() const;
  absl::Status DeleteTable(const std::string& id) const;

  // Models. A spec that was read names files, relative to its own file: uploading replaces them
  // with ids, for every table or for the one named.
  absl::StatusOr<v1::ModelSpec> ReadModelFile(const std::filesystem::path& path) const;
  absl::StatusOr<v1::ModelSpec> ParseModel(const std::string& name, const std::string& text) const;
  absl::StatusOr<v1::ModelSpec> UploadTables(v1::ModelSpec spec,
                                             const std::string& only = "") const;
  absl::StatusOr<v1::ModelFile> SuggestModel(const v1::SuggestModelRequest& request) const;
  absl::StatusOr<v1::ModelInfo> CreateModel(const v1::ModelSpec& spec) const;
  absl::StatusOr<v1::ModelInfo> GetModel(const std::string& id) const;
  absl::StatusOr<v1::ModelList> ListModels() const;
  absl::Status DeleteModel(const std::string& id) const;

  // Analyses. Model has the friendlier forms of the first two.
  absl::StatusOr<v1::EvaluateResponse> Evaluate(const v1::EvaluateRequest& request) const;
  absl::StatusOr<v1::Optimum> Optimize(const v1::OptimizeRequest& request) const;
  absl::Status Simulate(const v1::SimulateRequest& request,
                        const Receiver<v1::TablePart>& receive) const;
  absl::Status Scan(const v1::ScanRequest& request,
                    const Receiver<v1::ScanResponse>& receive) const;
  absl::Status ProfileLikelihood(const v1::ProfileRequest& request,
                                 const Receiver<v1::ProfileResponse>& receive) const;
  absl::Status Predict(const v1::PredictRequest& request,
                       const Receiver<v1::TablePart>& receive) const;
  absl::Status Calibrate(const v1::CalibrateRequest& request,
                         const Receiver<v1::CalibrateResponse>& receive) const;
  absl::StatusOr<v1::Calibration> SummarizeTrials(const v1::TrialList& trials) const;
  absl::StatusOr<v1::FitSummary> Diagnose(const v1::DiagnoseRequest& request) const;
  absl::Status Compare(const v1::CompareRequest& request,
                       const Receiver<v1::CompareResponse>& receive) const;

  // Runs.
  absl::StatusOr<v1::Run> StartRun(const std::string& model_id,
                                   const v1::FitOptions& options) const;
  // Waits, through restarts of the server, and returns the run as it ended. A run that failed is
  // its own error.
  absl::StatusOr<v1::Run> WaitForRun(
      const std::string& id, const std::function<void(const v1::Run&)>& progress = {}) const;
  absl::StatusOr<v1::Run> GetRun(const std::string& id) const;
  absl::StatusOr<v1::RunList> ListRuns() const;
  absl::StatusOr<v1::Run> CancelRun(const std::string& id) const;
  absl::StatusOr<v1::Run> ResumeRun(const v1::ResumeRunRequest& request) const;
  absl::Status DeleteRun(const std::string& id) const;
  absl::Status ExportRun(const v1::ExportRunRequest& request,
                         const Receiver<v1::FileChunk>& receive) const;
  absl::Status GetPointwise(const std::string& run_id,
                            const Receiver<v1::TablePart>& receive) const;

 private:
  explicit Client(std::shared_ptr<const Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<const Connection> connection_;
};

}  // namespace steelyard::client
