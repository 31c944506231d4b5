// The data folder: a SQLite database of tables, models, runs and draws, and a folder of table
// files. Without a folder the same database lives in memory, and tables have no files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "server/store/database.h"
#include "server/store/folder_lock.h"

namespace steelyard::server {

class Store {
 public:
  // Creates the folder if need be. Refuses one that another server has open, or that a newer
  // release has written.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::filesystem::path& folder);

  bool durable() const { return !folder_.empty(); }
  std::filesystem::path table_folder() const { return folder_ / "tables"; }
  Database& database() { return database_; }

  // Refuses to add this many bytes to a disk that is nearly full.
  absl::Status CheckRoom(size_t bytes);

  // A transaction that deletes, or records that a run has ended. These need a little room
  // themselves. A quota gives no warning that it is nearly used up, so a file holds that room.
  absl::Status EvenIfFull(absl::FunctionRef<absl::Status()> work);

  // Hands the room of deleted rows back to the file system, as far as it can.
  void Shrink();

  // The id of the one row of `kind` ("table", "model" or "run") whose id starts with `prefix`.
  // An empty `owner` stands for everyone. What belongs to others is NOT_FOUND.
  absl::StatusOr<std::string> Resolve(std::string_view kind, std::string_view owner,
                                      std::string_view prefix);

 private:
  explicit Store(std::filesystem::path folder) : folder_(std::move(folder)) {}

  absl::Status OpenInMemory();
  absl::Status OpenFolder();
  std::filesystem::path reserve_path() const { return folder_ / "reserve"; }
  absl::Status FillReserve();

  std::filesystem::path folder_;
  std::unique_ptr<FolderLock> lock_;
  Mutex reserve_mutex_;
  bool has_reserve_ = false;
  Database database_;
};

// Makes the names in a folder survive a power cut.
absl::Status SyncFolder(const std::filesystem::path& folder);

}  // namespace steelyard::server
