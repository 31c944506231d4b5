// Loads model files as a client and the server do together: parses, finds the files of each table,
// reads them, and puts ids in their place.
#pragma once

#include <map>
#include <string>

#include "core/base/status.h"
#include "core/model/model.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard::testing {

// What BuildModel takes.
struct ModelInputs {
  v1::ModelSpec spec;
  TableMap tables;
};

absl::StatusOr<ModelInputs> LoadModelFile(const std::string& path);

// Paths are relative to `folder`. Errors call the text model.toml.
absl::StatusOr<ModelInputs> LoadModelText(const std::string& toml, const std::string& folder = ".");

// The same, with the tables' files in memory: their contents by path.
absl::StatusOr<ModelInputs> LoadModelWithFiles(const std::string& toml,
                                               const std::map<std::string, std::string>& files);

// The files that match a path or glob.
absl::StatusOr<Table> LoadTable(const std::string& pattern, const v1::TableFormat& format = {});

}  // namespace steelyard::testing
