// From the words of the command line to requests.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "client/cpp/model.h"

namespace steelyard::cli {

using Assignments = google::protobuf::Map<std::string, double>;

// Lists such as "a=1,offset[PS1]=2". `flag` is named in errors.
absl::StatusOr<Assignments> ParseAssignments(const std::string& flag,
                                             const std::vector<std::string>& lists);

// As in "om=0.1:0.5:30".
absl::StatusOr<v1::ScanAxis> ParseScanAxis(const std::string& word);

// The model file with --set and --start applied. Its tables are not yet uploaded.
absl::StatusOr<client::Source> ReadSource(const Arguments& arguments, const Client& client);
absl::StatusOr<client::Model> LoadModel(const Arguments& arguments, const Client& client);
// Notes the tables in the source's record.
absl::StatusOr<client::Model> LoadModel(client::Source& source, const Client& client);

// Uploads each file as a table of its own, and returns the ids.
absl::StatusOr<std::vector<std::string>> UploadEach(const std::vector<std::string>& files,
                                                    const Client& client);

// The flags of the sampler, with --seed.
v1::FitOptions FitOptionsOf(const Arguments& arguments);

// --output, or else results/NAME after the model file or the run.
std::filesystem::path OutputPath(const Arguments& arguments);

// `source` is a file of draws, a folder of chains, or their folder and root, as in chains/run.
absl::StatusOr<std::vector<std::string>> ChainsIn(const std::filesystem::path& source);

// chain_1.csv and so on.
bool IsChainFile(const std::string& name);

}  // namespace steelyard::cli
