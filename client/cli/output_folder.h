// Writes files so that a failure or Ctrl-C leaves the old ones whole. They are gathered in a hidden
// folder beside their place, and moved there once all have come.
#pragma once

#include <zlib.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/interrupt.h"
#include "client/cpp/record.h"
#include "core/ids/sha256.h"

namespace steelyard::cli {

class OutputFolder {
 public:
  // Touches nothing until the first Write.
  explicit OutputFolder(std::filesystem::path path);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  // Ask before long work, whose result would otherwise have nowhere to go.
  absl::Status CheckWritable() const;

  // Consecutive writes with one name are one file, which is gzipped if it is called *.gz.
  absl::Status Write(const std::string& name, std::string_view bytes);

  // Adds the files that repeat the result which has been written so far.
  absl::Status WriteRecord(client::Source source, const client::Client& client);

  // Removes the old files that are `stale`, and moves the new ones in.
  absl::Status Commit(const std::function<bool(const std::string& name)>& stale = {});

  const std::filesystem::path& path() const { return path_; }

 private:
  absl::Status OpenFile(const std::string& name);
  absl::Status CloseFile();
  absl::Status Failure(const std::string& name, int error) const;
  void RemoveStaging();

  std::filesystem::path path_;
  std::filesystem::path staging_;
  std::vector<std::string> names_;
  std::map<std::string, Sha256> hashes_;
  // Of names_.back().
  gzFile file_ = nullptr;
  int descriptor_ = -1;
  OnInterrupt on_interrupt_;
};

}  // namespace steelyard::cli
