// Finding and reading the files that a user names. Every error is bad input, and names the file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace steelyard::client {

// With its name and framing, a piece stays under 1 MiB.
inline constexpr size_t kPieceBytes = 1'000'000;

// Names are sent as protobuf strings, which must be UTF-8.
absl::Status RequireUtf8(const std::string& name);

// Gives the file to `take` in order, until that returns false. An empty file is one empty piece.
absl::Status ReadPieces(const std::filesystem::path& path,
                        const std::function<bool(std::string_view)>& take);

// For a file that must fit one message, such as a model file.
absl::StatusOr<std::string> ReadSmallFile(const std::filesystem::path& path);

// The files that a path or glob names, relative to `folder`, sorted by their bytes. At least one.
// A file that has the very name is no glob, and `~/` is the home folder.
absl::StatusOr<std::vector<std::filesystem::path>> FindFiles(const std::filesystem::path& folder,
                                                             const std::string& pattern);

// A file of draws, and after it the .paramnames that names its columns, if it is one of GetDist's.
std::vector<std::filesystem::path> FilesOfChain(const std::filesystem::path& path);

// The names under which files are sent, and which the column `source` holds: their base names, with
// as many folders as tell them all apart.
absl::StatusOr<std::vector<std::string>> DistinctNames(
    const std::vector<std::filesystem::path>& paths);

}  // namespace steelyard::client
