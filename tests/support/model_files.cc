#include "tests/support/model_files.h"

#include <glob.h>

#include <filesystem>
#include <functional>

#include "core/io/model_file/model_file.h"
#include "core/io/tables/read_table.h"
#include "tests/support/paths.h"

namespace steelyard::testing {
namespace {

// Names and contents.
using FoundFiles = std::vector<std::pair<std::string, std::string>>;
using FileFinder = std::function<absl::Status(const std::string& path, FoundFiles&)>;

absl::StatusOr<Table> ReadFound(const FoundFiles& found, const v1::TableFormat& format) {
  std::vector<FileBytes> files;
  for (const auto& [name, bytes] : found) files.push_back({name, bytes});
  return ReadTable(files, format);
}

absl::Status AddMatches(const std::string& pattern, FoundFiles& files) {
  glob_t matches = {};
  const bool found = glob(pattern.c_str(), 0, nullptr, &matches) == 0;
  for (const char* path : std::span(matches.gl_pathv, matches.gl_pathc)) {
    files.emplace_back(std::filesystem::path(path).filename(), ReadFile(path));
  }
  globfree(&matches);
  return found ? absl::OkStatus() : BadInput("no file matches ", pattern);
}

FileFinder InFolder(const std::filesystem::path& folder) {
  return [=](const std::string& path, auto& files) { return AddMatches(folder / path, files); };
}

absl::StatusOr<ModelInputs> LoadInputs(const std::string& name, const std::string& toml,
                                       const FileFinder& find) {
  ModelInputs inputs;
  ASSIGN_OR_RETURN(inputs.spec, ParseModelFile(name, toml));
  for (v1::TableSpec& spec : *inputs.spec.mutable_tables()) {
    if (!spec.has_files()) continue;
    FoundFiles files;
    for (const std::string& path : spec.files().paths()) RETURN_IF_ERROR(find(path, files));
    ASSIGN_OR_RETURN(Table table, ReadFound(files, spec.files().format()));
    spec.set_id(Cat("id-of-", spec.name()));
    inputs.tables[spec.id()] = std::make_shared<const Table>(std::move(table));
  }
  return inputs;
}

}  // namespace

absl::StatusOr<ModelInputs> LoadModelFile(const std::string& path) {
  const std::filesystem::path file(path);
  return LoadInputs(file.filename(), ReadFile(path), InFolder(file.parent_path()));
}

absl::StatusOr<ModelInputs> LoadModelText(const std::string& toml, const std::string& folder) {
  return LoadInputs("model.toml", toml, InFolder(folder));
}

absl::StatusOr<ModelInputs> LoadModelWithFiles(const std::string& toml,
                                               const std::map<std::string, std::string>& files) {
  return LoadInputs("model.toml", toml, [&](const std::string& path, auto& found) {
    if (!files.contains(path)) return BadInput("no file matches ", path);
    found.emplace_back(path, files.at(path));
    return absl::OkStatus();
  });
}

absl::StatusOr<Table> LoadTable(const std::string& pattern, const v1::TableFormat& format) {
  FoundFiles files;
  RETURN_IF_ERROR(AddMatches(pattern, files));
  return ReadFound(files, format);
}

}  // namespace steelyard::testing
