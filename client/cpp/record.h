// Folders that repeat their results. Each analysis leaves ANALYSIS.record.json, a v1::Record, and
// ANALYSIS.model.toml, the model as it was written.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/client.h"
#include "steelyard/v1/record.pb.h"

namespace steelyard::client {

// A model, and all that its record needs.
struct Source {
  std::string text = {};
  // With the record's changes. Its tables are not yet uploaded.
  v1::ModelSpec spec = {};
  v1::Record record = {};
};

absl::StatusOr<Source> ReadSource(const Client& client, const std::filesystem::path& model_file);

// Copies the record's `fixed`, `start` and `unblinded` into the spec.
void ApplyChanges(Source& source);

// Notes the path and id of each table. `uploaded` is the spec once its tables have ids.
absl::Status NoteTables(const v1::ModelSpec& uploaded, Source& source);

// Uploads one file as a table.
absl::StatusOr<v1::TableRecord> UploadAndNote(const Client& client,
                                              const std::filesystem::path& file);

// `fit`, `scan` and so on.
std::string AnalysisOf(const v1::Record& record);

// The name and content of each file that keeps the record in `folder`.
absl::StatusOr<std::vector<std::pair<std::string, std::string>>> RecordFiles(
    const Client& client, Source source, const std::filesystem::path& folder);

// Reads a message that was written as JSON, such as summary.json.
absl::Status ReadJson(const std::filesystem::path& file, google::protobuf::Message& message);

// Those of a folder, in the order to repeat them. A file that has moved with the folder is found.
absl::StatusOr<std::vector<v1::Record>> ReadRecords(const std::filesystem::path& folder);

// The model of a record. Fails, naming it, if the model file or a table is not as it was.
absl::StatusOr<Source> RestoreSource(const Client& client, const std::filesystem::path& folder,
                                     const v1::Record& record);

}  // namespace steelyard::client
