#include "client/cpp/client.h"

#include <algorithm>
#include <bit>
#include <random>

#include "client/cpp/connection.h"
#include "client/cpp/files.h"
#include "client/cpp/upload.h"
#include "core/base/status.h"

namespace steelyard::client {
namespace {

using Stub = Connection::Stub;

v1::Id MakeId(const std::string& text) {
  v1::Id id;
  id.set_id(text);
  return id;
}

// As in "toy.toml:5: tables.observed".
std::string PlaceOfTable(const v1::SourceMap& source, const std::string& name) {
  std::string table = "tables." + name;
  for (const std::string& key : {table + ".file", table + ".matrix", table}) {
    const auto line = source.lines().find(key);
    if (line != source.lines().end()) return Cat(source.file(), ":", line->second, ": ", key);
  }
  return table;
}

absl::StatusOr<v1::TableInfo> UploadMatches(const Client& client, const v1::TableFiles& files,
                                            const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  for (const std::string& pattern : files.paths()) {
    ASSIGN_OR_RETURN(const auto matches, FindFiles(folder, pattern));
    paths.insert(paths.end(), matches.begin(), matches.end());
  }
  return client.UploadFiles(paths, files.format());
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const ConnectOptions& options) {
  ASSIGN_OR_RETURN(auto connection, Connection::Open(options));
  return Client(std::move(connection));
}

const std::string& Client::address() const { return connection_->address(); }

bool Client::is_private() const { return connection_->is_private(); }

absl::StatusOr<v1::TableInfo> Client::UploadFiles(const std::vector<std::filesystem::path>& paths,
                                                  const v1::TableFormat& format) const {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, DistinctNames(paths));
  std::vector<UploadPart> parts;
  for (size_t i = 0; i < paths.size(); ++i) {
    RETURN_IF_ERROR(RequireUtf8(names[i]));
    std::error_code error;
    parts.push_back(
        {.is_file = true,
         .name = names[i],
         .read = [&path = paths[i]](const auto& take) { return ReadPieces(path, take); },
         .repeatable = std::filesystem::is_regular_file(paths[i], error)});
  }
  return Upload(*connection_, format, parts);
}

absl::StatusOr<v1::TableInfo> Client::UploadColumns(const std::vector<NumberColumn>& columns,
                                                    const v1::TableFormat& format) const {
  static_assert(std::endian::native == std::endian::little);
  std::vector<UploadPart> parts;
  for (const NumberColumn& column : columns) {
    // The server would join the two.
    if (std::ranges::count(columns, column.name, &NumberColumn::name) > 1) {
      return BadInput("two columns are called '", column.name, "'");
    }
    const auto read = [&column](const auto& take) {
      std::string_view rest(reinterpret_cast<const char*>(column.values.data()),
                            column.values.size_bytes());
      while (take(rest.substr(0, kPieceBytes)) && rest.size() > kPieceBytes) {
        rest.remove_prefix(kPieceBytes);
      }
      return absl::OkStatus();
    };
    parts.push_back({.name = column.name, .read = read});
  }
  return Upload(*connection_, format, parts);
}

absl::StatusOr<v1::ModelSpec> Client::ReadModelFile(const std::filesystem::path& path) const {
  RETURN_IF_ERROR(RequireUtf8(path));
  ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path));
  return ParseModel(path, text);
}

absl::StatusOr<v1::ModelSpec> Client::ParseModel(const std::string& name,
                                                 const std::string& text) const {
  v1::ModelFile file;
  file.set_name(name);
  file.set_text(text);
  return connection_->Call(&Stub::ParseModel, file);
}

absl::StatusOr<v1::ModelSpec> Client::UploadTables(v1::ModelSpec spec,
                                                   const std::string& only) const {
  const auto folder = std::filesystem::path(spec.source().file()).parent_path();
  for (v1::TableSpec& table : *spec.mutable_tables()) {
    if (!table.has_files() || (!only.empty() && table.name() != only)) continue;
    const auto info = UploadMatches(*this, table.files(), folder);
    if (!info.ok()) return At(PlaceOfTable(spec.source(), table.name()), info.status());
    table.set_id(info->id());
  }
  return spec;
}

absl::StatusOr<v1::Run> Client::StartRun(const std::string& model_id,
                                         const v1::FitOptions& options) const {
  v1::StartRunRequest request;
  request.set_model_id(model_id);
  *request.mutable_options() = options;
  std::random_device random;
  request.set_request_key(Cat(random(), "-", random(), "-", random(), "-", random()));
  return connection_->Call(&Stub::StartRun, request);
}

absl::StatusOr<v1::Run> Client::WaitForRun(
    const std::string& id, const std::function<void(const v1::Run&)>& progress) const {
  v1::WatchRunRequest request;
  request.set_id(id);
  v1::Run run;
  const auto receive = [&](const v1::WatchRunResponse& response) {
    run = response.run();
    if (progress) progress(run);
    return absl::OkStatus();
  };
  absl::Status status;
  do {
    status = connection_->Stream(&Stub::WatchRun, request, receive);
  } while (absl::IsAborted(status));
  RETURN_IF_ERROR(status);
  if (run.state() != v1::Run::FAILED) return run;
  const auto code = static_cast<absl::StatusCode>(run.error_code());
  return absl::Status(code == absl::StatusCode::kOk ? absl::StatusCode::kUnknown : code,
                      run.error());
}

absl::StatusOr<v1::ServerInfo> Client::GetServerInfo() const {
  return connection_->Call(&Stub::GetServerInfo, v1::Empty());
}

absl::StatusOr<v1::FunctionList> Client::ListFunctions() const {
  return connection_->Call(&Stub::ListFunctions, v1::Empty());
}

absl::StatusOr<v1::TableList> Client::ListTables() const {
  return connection_->Call(&Stub::ListTables, v1::Empty());
}

absl::StatusOr<v1::ModelList> Client::ListModels() const {
  return connection_->Call(&Stub::ListModels, v1::Empty());
}

absl::StatusOr<v1::RunList> Client::ListRuns() const {
  return connection_->Call(&Stub::ListRuns, v1::Empty());
}

absl::StatusOr<v1::TableInfo> Client::GetTable(const std::string& id) const {
  return connection_->Call(&Stub::GetTable, MakeId(id));
}

absl::StatusOr<v1::ModelInfo> Client::GetModel(const std::string& id) const {
  return connection_->Call(&Stub::GetModel, MakeId(id));
}

absl::StatusOr<v1::Run> Client::GetRun(const std::string& id) const {
  return connection_->Call(&Stub::GetRun, MakeId(id));
}

absl::StatusOr<v1::Run> Client::CancelRun(const std::string& id) const {
  return connection_->Call(&Stub::CancelRun, MakeId(id));
}

absl::Status Client::DeleteTable(const std::string& id) const {
  return connection_->Call(&Stub::DeleteTable, MakeId(id)).status();
}

absl::Status Client::DeleteModel(const std::string& id) const {
  return connection_->Call(&Stub::DeleteModel, MakeId(id)).status();
}

absl::Status Client::DeleteRun(const std::string& id) const {
  return connection_->Call(&Stub::DeleteRun, MakeId(id)).status();
}

absl::StatusOr<v1::ModelFile> Client::SuggestModel(const v1::SuggestModelRequest& request) const {
  return connection_->Call(&Stub::SuggestModel, request);
}

absl::StatusOr<v1::ModelInfo> Client::CreateModel(const v1::ModelSpec& spec) const {
  return connection_->Call(&Stub::CreateModel, spec);
}

absl::StatusOr<v1::EvaluateResponse> Client::Evaluate(const v1::EvaluateRequest& request) const {
  return connection_->Call(&Stub::Evaluate, request);
}

absl::StatusOr<v1::Optimum> Client::Optimize(const v1::OptimizeRequest& request) const {
  return connection_->Call(&Stub::Optimize, request);
}

absl::StatusOr<v1::Calibration> Client::SummarizeTrials(const v1::TrialList& trials) const {
  return connection_->Call(&Stub::SummarizeTrials, trials);
}

absl::StatusOr<v1::FitSummary> Client::Diagnose(const v1::DiagnoseRequest& request) const {
  return connection_->Call(&Stub::Diagnose, request);
}

absl::StatusOr<v1::Run> Client::ResumeRun(const v1::ResumeRunRequest& request) const {
  return connection_->Call(&Stub::ResumeRun, request);
}

absl::Status Client::Simulate(const v1::SimulateRequest& request,
                              const Receiver<v1::TablePart>& receive) const {
  return connection_->Stream(&Stub::Simulate, request, receive);
}

absl::Status Client::Scan(const v1::ScanRequest& request,
                          const Receiver<v1::ScanResponse>& receive) const {
  return connection_->Stream(&Stub::Scan, request, receive);
}

absl::Status Client::ProfileLikelihood(const v1::ProfileRequest& request,
                                       const Receiver<v1::ProfileResponse>& receive) const {
  return connection_->Stream(&Stub::ProfileLikelihood, request, receive);
}

absl::Status Client::Compare(const v1::CompareRequest& request,
                             const Receiver<v1::CompareResponse>& receive) const {
  return connection_->Stream(&Stub::Compare, request, receive);
}

absl::Status Client::GetPointwise(const std::string& run_id,
                                  const Receiver<v1::TablePart>& receive) const {
  return connection_->Stream(&Stub::GetPointwise, MakeId(run_id), receive);
}

absl::Status Client::Predict(const v1::PredictRequest& request,
                             const Receiver<v1::TablePart>& receive) const {
  return connection_->Stream(&Stub::Predict, request, receive);
}

absl::Status Client::Calibrate(const v1::CalibrateRequest& request,
                               const Receiver<v1::CalibrateResponse>& receive) const {
  return connection_->Stream(&Stub::Calibrate, request, receive);
}

absl::Status Client::ExportRun(const v1::ExportRunRequest& request,
                               const Receiver<v1::FileChunk>& receive) const {
  return connection_->Stream(&Stub::ExportRun, request, receive);
}

}  // namespace steelyard::client
