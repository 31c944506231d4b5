// Writes files so that a failure or Ctrl-C leaves the old ones whole. They are gathered in a hidden
// folder beside their place, and moved there once all have come.
#pragma once

#include <zlib.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/interrupt.h"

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
  // Of names_.back().
  gzFile file_ = nullptr;
  int descriptor_ = -1;
  OnInterrupt on_interrupt_;
};

}  // namespace steelyard::cli
