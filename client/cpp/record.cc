#include "client/cpp/record.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "client/cpp/files.h"
#include "core/base/status.h"
#include "core/ids/sha256.h"
#include "core/io/message_json.h"

namespace steelyard::client {
namespace {

namespace fs = std::filesystem;

constexpr char kRecordSuffix[] = ".record.json";
constexpr char kModelSuffix[] = ".model.toml";

const google::protobuf::OneofDescriptor& Analyses() {
  return *v1::Record::descriptor()->FindOneofByName("analysis");
}

// A link keeps its own name, which is part of a table's id.
fs::path AbsolutePath(const fs::path& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(path, error).parent_path(), error) / path.filename();
}

fs::path ParentOf(const fs::path& folder) {
  std::error_code error;
  const fs::path whole = fs::weakly_canonical(fs::absolute(folder, error), error);
  return (whole.has_filename() ? whole : whole.parent_path()).parent_path();
}

// A project that was copied or moved has its files at the same place beside the folder as before.
void FollowMove(const fs::path& then, const fs::path& now, std::string& path) {
  const fs::path moved = (now / fs::path(path).lexically_relative(then)).lexically_normal();
  if (std::error_code error; fs::exists(moved, error)) path = moved;
}

// The tables that a prediction reads beside the model's.
std::vector<v1::TableRecord*> OtherTables(v1::Record& record) {
  std::vector<v1::TableRecord*> tables;
  if (!record.has_predict()) return tables;
  v1::PredictRecord& predict = *record.mutable_predict();
  if (predict.has_inputs()) tables.push_back(predict.mutable_inputs());
  for (v1::TableRecord& table : *predict.mutable_draws()) tables.push_back(&table);
  return tables;
}

absl::Status CheckUnchanged(const Client& client, const v1::TableRecord& table,
                            const v1::TableFormat& format) {
  const std::string name = Cat("the table '", table.name(), "'");
  if (table.paths().empty()) {
    if (const absl::Status held = client.GetTable(table.id()).status(); !absl::IsNotFound(held))
      return held;
    return BadInput("no file is recorded for ", name, ", and this server does not hold it: use ",
                    "the server that made the result, or give the table to `rerun` in Python");
  }
  const absl::StatusOr<v1::TableInfo> now =
      client.UploadFiles({table.paths().begin(), table.paths().end()}, format);
  RETURN_IF_ERROR(At(name, now.status()));
  if (now->id() == table.id()) return absl::OkStatus();
  return BadInput(name, " has changed since the result was made: ", table.paths(0),
                  table.paths_size() > 1 ? " or another of its files" : "");
}

}  // namespace

absl::StatusOr<Source> ReadSource(const Client& client, const fs::path& model_file) {
  RETURN_IF_ERROR(RequireUtf8(model_file));
  Source source;
  ASSIGN_OR_RETURN(source.text, ReadSmallFile(model_file));
  ASSIGN_OR_RETURN(source.spec, client.ParseModel(model_file, source.text));
  source.record.set_model_file(model_file);
  source.record.set_model_sha256(Sha256().Bytes(source.text).HexDigest());
  return source;
}

void ApplyChanges(Source& source) {
  for (const auto& [name, value] : source.record.fixed())
    (*source.spec.mutable_fixed())[name] = value;
  for (const auto& [name, value] : source.record.start())
    (*source.spec.mutable_start())[name] = value;
  if (source.record.unblinded() && source.spec.has_blind())
    source.spec.mutable_blind()->set_lifted(true);
}

absl::Status NoteTables(const v1::ModelSpec& uploaded, Source& source) {
  const fs::path folder = fs::path(source.spec.source().file()).parent_path();
  source.record.clear_tables();
  for (int i = 0; i < uploaded.tables_size(); ++i) {
    if (!uploaded.tables(i).has_id()) continue;
    v1::TableRecord& table = *source.record.add_tables();
    table.set_name(uploaded.tables(i).name());
    table.set_id(uploaded.tables(i).id());
    for (const std::string& pattern : source.spec.tables(i).files().paths()) {
      ASSIGN_OR_RETURN(const std::vector<fs::path> files, FindFiles(folder, pattern));
      for (const fs::path& file : files) table.add_paths(AbsolutePath(file));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::TableRecord> UploadAndNote(const Client& client, const fs::path& file) {
  const std::vector<fs::path> files = FilesOfChain(file);
  ASSIGN_OR_RETURN(const v1::TableInfo info, client.UploadFiles(files));
  v1::TableRecord table;
  table.set_name(file.filename());
  for (const fs::path& each : files) table.add_paths(AbsolutePath(each));
  table.set_id(info.id());
  return table;
}

std::string AnalysisOf(const v1::Record& record) {
  return std::string(v1::Record::descriptor()->FindFieldByNumber(record.analysis_case())->name());
}

absl::StatusOr<std::vector<std::pair<std::string, std::string>>> RecordFiles(
    const Client& client, Source source, const fs::path& folder) {
  ASSIGN_OR_RETURN(const v1::ServerInfo server, client.GetServerInfo());
  v1::Record& record = source.record;
  if (record.version().empty()) record.set_version(server.version());
  record.set_simd(server.simd());
  record.set_folder(ParentOf(folder));
  std::vector<std::pair<std::string, std::string>> files;
  files.emplace_back(AnalysisOf(record) + kRecordSuffix,
                     MessageJson(record, /*indented=*/true, /*with_defaults=*/false));
  if (!source.text.empty()) files.emplace_back(AnalysisOf(record) + kModelSuffix, source.text);
  return files;
}

absl::Status ReadJson(const fs::path& file, google::protobuf::Message& message) {
  std::ostringstream json;
  if (!(json << std::ifstream(file).rdbuf())) return BadInput("cannot read ", file.string());
  google::protobuf::util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  if (google::protobuf::util::JsonStringToMessage(json.str(), &message, lenient).ok())
    return absl::OkStatus();
  return BadInput(file.string(), " is damaged: it is not as Steelyard wrote it");
}

absl::StatusOr<std::vector<v1::Record>> ReadRecords(const fs::path& folder) {
  const fs::path now = ParentOf(folder);
  std::vector<v1::Record> records;
  for (int i = 0; i < Analyses().field_count(); ++i) {
    const fs::path file = folder / Cat(Analyses().field(i)->name(), kRecordSuffix);
    if (std::error_code error; !fs::exists(file, error)) continue;
    v1::Record& record = records.emplace_back();
    RETURN_IF_ERROR(ReadJson(file, record));
    if (record.analysis_case() != Analyses().field(i)->number())
      return BadInput(file.string(), " is damaged: it records another analysis, or none");
    std::vector<v1::TableRecord*> tables = OtherTables(record);
    for (v1::TableRecord& table : *record.mutable_tables()) tables.push_back(&table);
    for (v1::TableRecord* table : tables) {
      for (std::string& path : *table->mutable_paths()) FollowMove(record.folder(), now, path);
    }
    for (int k = 0; k < record.compare().folders_size(); ++k)
      FollowMove(record.folder(), now, *record.mutable_compare()->mutable_folders(k));
  }
  if (!records.empty()) return records;
  return BadInput(folder.string(), " holds no *", kRecordSuffix, ": name the folder of a result");
}

absl::StatusOr<Source> RestoreSource(const Client& client, const fs::path& folder,
                                     const v1::Record& record) {
  Source source{.spec = record.spec(), .record = record};
  source.record.clear_version();
  if (!record.model_sha256().empty()) {
    const fs::path file = folder / (AnalysisOf(record) + kModelSuffix);
    ASSIGN_OR_RETURN(source.text, ReadSmallFile(file));
    if (Sha256().Bytes(source.text).HexDigest() != record.model_sha256())
      return BadInput("the model has changed since the result was made: ", file.string());
    ASSIGN_OR_RETURN(source.spec, client.ParseModel(record.model_file(), source.text));
  }
  for (v1::TableSpec& spec : *source.spec.mutable_tables()) {
    const auto table = std::ranges::find(record.tables(), spec.name(), &v1::TableRecord::name);
    if (table == record.tables().end()) continue;
    RETURN_IF_ERROR(CheckUnchanged(client, *table, spec.files().format()));
    *spec.mutable_files()->mutable_paths() = table->paths();
    if (table->paths().empty()) spec.set_id(table->id());
  }
  for (const v1::TableRecord* table : OtherTables(source.record))
    RETURN_IF_ERROR(CheckUnchanged(client, *table, {}));
  ApplyChanges(source);
  return source;
}

}  // namespace steelyard::client
