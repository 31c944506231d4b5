#include "server/store/store.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "core/base/text.h"
#include "server/store/schema.h"
#include "server/system/errors.h"
#include "server/system/limits.h"
#include "server/system/log.h"

namespace steelyard::server {
namespace {

// Exclusive locking spares the log its shared-memory file, which network file systems lack.
constexpr const char* kConnectionSettings = R"sql(
  PRAGMA locking_mode = EXCLUSIVE;
  PRAGMA temp_store = MEMORY;
  PRAGMA secure_delete = OFF;
  PRAGMA synchronous = FULL;
  PRAGMA wal_autocheckpoint = 256;
  PRAGMA journal_size_limit = 1048576;
)sql";

// Left free for the machine's other programs, and for SQLite's log.
constexpr uintmax_t kDiskMargin = 32 << 20;
// Holds the log of deleting several gigabytes of draws.
constexpr uintmax_t kReserveBytes = 8 << 20;
// On a tiny disk, those two are only these parts of it.
constexpr uintmax_t kMarginsInADisk = 4;
constexpr uintmax_t kReservesInADisk = 16;
// Each step needs room in the log, and holds up other users of the store.
constexpr int kPagesShrunkAtOnce = 128;
// Draws fill most pages, and each page costs time to keep track of. On a disk, pages this large
// would slow every small commit.
constexpr int kPageBytesInMemory = 32 << 10;

// SQLite would delete a log whose database is gone, though it may hold all that is left of it.
void SetAsideOrphanedLog(const std::filesystem::path& database) {
  const auto has_content = [](const std::filesystem::path& path) {
    std::error_code error;
    return std::filesystem::file_size(path, error) > 0 && !error;
  };
  const std::string log = database.string() + "-wal";
  if (has_content(database) || !has_content(log)) return;
  std::string kept = log + ".orphaned";
  while (std::filesystem::exists(kept)) kept += "+";
  std::filesystem::rename(log, kept);
  Log(Level::kWarning, "orphaned_log", {{"kept_as", kept}});
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::filesystem::path& folder) {
  std::unique_ptr<Store> store(new Store(folder));
  RETURN_IF_ERROR(store->durable() ? store->OpenFolder() : store->OpenInMemory());
  RETURN_IF_ERROR(At(folder.string(), store->database_.Script(kConnectionSettings)));
  RETURN_IF_ERROR(At(folder.string(), UpgradeSchema(store->database_)));
  if (!store->durable()) return store;
  RETURN_IF_ERROR(SyncFolder(folder));
  store->FillReserve().IgnoreError();
  return store;
}

absl::Status Store::OpenInMemory() {
  RETURN_IF_ERROR(database_.Open(":memory:", true));
  return database_.Execute(Cat("PRAGMA page_size = ", kPageBytesInMemory));
}

absl::Status Store::OpenFolder() {
  std::error_code error;
  std::filesystem::create_directories(table_folder(), error);
  if (error) return BadInput("cannot make ", table_folder().string(), ": ", error.message());
  ASSIGN_OR_RETURN(lock_, FolderLock::Take(folder_));
  const std::filesystem::path path = folder_ / "store.sqlite";
  SetAsideOrphanedLog(path);
  return database_.Open(path, lock_->has_record_locks());
}

absl::Status Store::FillReserve() {
  const std::scoped_lock lock(reserve_mutex_);
  if (has_reserve_) return absl::OkStatus();
  std::error_code ignored;
  const auto bytes = static_cast<off_t>(std::min(
      kReserveBytes, std::filesystem::space(folder_, ignored).capacity / kReservesInADisk + 1));
  const Descriptor file(open(reserve_path().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (file.is_open()) errno = posix_fallocate(file.number(), 0, bytes);
  has_reserve_ = errno == 0;
  return has_reserve_ || !IsFull(errno) ? absl::OkStatus() : SystemError("keep room in reserve");
}

absl::Status Store::CheckRoom(size_t bytes) {
  if (!durable()) return absl::OkStatus();
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(folder_, error);
  const uintmax_t needed = bytes + std::min(kDiskMargin, disk.capacity / kMarginsInADisk);
  if (error || disk.available >= needed) return FillReserve();
  return OverLimit("the server's disk is full: ", FormatBytes(disk.available), " is free, and ",
                   FormatBytes(needed), " is needed");
}

absl::Status Store::EvenIfFull(absl::FunctionRef<absl::Status()> work) {
  absl::Status status = database_.Transaction(work);
  if (!durable() || !absl::IsResourceExhausted(status)) return status;
  const std::scoped_lock lock(reserve_mutex_);
  // A log that has been copied to the database is written again from its start.
  database_.Script("PRAGMA wal_checkpoint(RESTART)").IgnoreError();
  if (truncate(reserve_path().c_str(), 0) == 0) has_reserve_ = false;
  return database_.Transaction(work);
}

void Store::Shrink() {
  const int64_t free_pages = database_.Integer("PRAGMA freelist_count").value_or(0);
  const std::string step = Cat("PRAGMA incremental_vacuum(", kPagesShrunkAtOnce, ")");
  for (int64_t pages = 0; pages < free_pages; pages += kPagesShrunkAtOnce) {
    if (!database_.Script(step.c_str()).ok()) break;
  }
  database_.Script("PRAGMA wal_checkpoint(TRUNCATE)").IgnoreError();
}

absl::StatusOr<std::string> Store::Resolve(std::string_view kind, std::string_view owner,
                                           std::string_view prefix) {
  std::vector<std::string> ids;
  if (prefix.size() >= kShortestIdPrefix) {
    // Ids are hexadecimal, so all with this prefix sort before prefix + "g".
    RETURN_IF_ERROR(
        database_.Query(Cat("SELECT id FROM ", kind,
                            "s WHERE id >= ?1 AND id < ?1 || 'g' AND ?2 IN ('', owner) LIMIT 2"),
                        {prefix, owner}, [&](const Row& row) {
                          ids.emplace_back(row.Bytes(0));
                          return absl::OkStatus();
                        }));
  }
  if (ids.empty()) return NoSuch(kind, prefix);
  if (ids.size() > 1) return BadInput("more than one ", kind, " starts with ", Quoted(prefix));
  return ids.front();
}

absl::Status SyncFolder(const std::filesystem::path& folder) {
  const Descriptor descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (descriptor.is_open() && fsync(descriptor.number()) == 0) return absl::OkStatus();
  // Some network file systems refuse, since their names are on the server already.
  if (errno == EINVAL || errno == ENOSYS || errno == ENOTSUP) return absl::OkStatus();
  return SystemError("sync the data folder");
}

}  // namespace steelyard::server
