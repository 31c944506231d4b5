// Keeps a second server out of a data folder, on network file systems too.
//
// A kernel lock is not enough there: it may be missing, or hold only within one machine. So the
// lock file also names its holder, who keeps touching it, as a lease.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <thread>

#include "core/base/status.h"
#include "server/system/descriptor.h"

namespace steelyard::server {

class FolderLock {
 public:
  // After a crash on another machine, this waits some seconds for the lease to run out.
  static absl::StatusOr<std::unique_ptr<FolderLock>> Take(const std::filesystem::path& folder);
  ~FolderLock();

  // Whether the file system has the record locks that SQLite takes.
  bool has_record_locks() const { return has_record_locks_; }

 private:
  explicit FolderLock(std::filesystem::path path);

  // Ends the process if another server has taken the folder.
  void Renew(const std::stop_token& stop) const;

  const std::filesystem::path path_;
  // "HOST PID".
  const std::string holder_;
  Descriptor file_;
  bool has_record_locks_ = false;
  std::jthread renewer_;
};

}  // namespace steelyard::server
