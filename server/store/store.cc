#include "server/store/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

#include "core/base/text.h"
#include "server/system/errors.h"
#include "server/system/limits.h"

namespace steelyard::server {
namespace {

// Script i takes a store from format i to format i + 1. Blobs are protobuf messages unless said.
constexpr std::array kUpgrades = {R"sql(
  CREATE TABLE tables (
    owner TEXT, id TEXT,
    info BLOB,  -- TableInfo
    PRIMARY KEY (id, owner));
  CREATE TABLE models (
    owner TEXT, id TEXT, name TEXT,
    info BLOB,  -- ModelInfo
    spec BLOB,  -- ModelSpec
    PRIMARY KEY (id, owner));
  CREATE INDEX models_by_name ON models (owner, name);
  CREATE TABLE model_tables (
    owner TEXT, model_id TEXT, table_id TEXT,
    PRIMARY KEY (model_id, owner, table_id));
  CREATE TABLE runs (
    owner TEXT, id TEXT PRIMARY KEY, request_key TEXT, model_id TEXT,
    active INTEGER,   -- goes on after a restart
    run BLOB,         -- Run
    model_info BLOB,  -- ModelInfo
    model_spec BLOB,  -- ModelSpec
    UNIQUE (owner, request_key));
  CREATE TABLE chains (
    run_id TEXT, chain INTEGER, iterations INTEGER,
    checkpoint BLOB,  -- in the sampler's own format
    PRIMARY KEY (run_id, chain));
  CREATE TABLE draws (
    run_id TEXT, chain INTEGER, end_row INTEGER,
    doubles BLOB,  -- little-endian, row after row, up to but not including end_row
    PRIMARY KEY (run_id, chain, end_row));
)sql"};

// Exclusive locking spares the log its shared-memory file, which network file systems lack.
constexpr const char* kConnectionSettings = R"sql(
  PRAGMA locking_mode = EXCLUSIVE;
  PRAGMA temp_store = MEMORY;
  PRAGMA secure_delete = OFF;
  PRAGMA synchronous = FULL;
  PRAGMA wal_autocheckpoint = 256;
  PRAGMA journal_size_limit = 1048576;
)sql";

constexpr const char* kFileSettings = R"sql(
  PRAGMA auto_vacuum = INCREMENTAL;
  PRAGMA journal_mode = WAL;
)sql";

constexpr uintmax_t kDiskMargin = 32 << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::filesystem::path& folder) {
  std::unique_ptr<Store> store(new Store(folder));
  if (store->durable()) RETURN_IF_ERROR(store->Lock());
  RETURN_IF_ERROR(store->database_.Open(store->durable() ? folder / "store.sqlite" : ":memory:"));
  RETURN_IF_ERROR(At(folder.string(), store->Upgrade()));
  if (store->durable()) RETURN_IF_ERROR(SyncFolder(folder));
  return store;
}

absl::Status Store::Lock() {
  std::error_code error;
  std::filesystem::create_directories(table_folder(), error);
  if (error) return BadInput("cannot make ", table_folder().string(), ": ", error.message());
  lock_ = Descriptor(open((folder_ / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock_.is_open()) return SystemError(Cat("write in ", folder_.string()));
  if (flock(lock_.number(), LOCK_EX | LOCK_NB) == 0) return absl::OkStatus();
  if (errno != EWOULDBLOCK) return SystemError(Cat("lock ", folder_.string()));
  return absl::FailedPreconditionError(Cat("another server is using ", folder_.string()));
}

absl::Status Store::Upgrade() {
  RETURN_IF_ERROR(database_.Script(kConnectionSettings));
  ASSIGN_OR_RETURN(const size_t format, database_.Integer("PRAGMA user_version"));
  if (format > kUpgrades.size()) {
    return absl::FailedPreconditionError(Cat("the store has format ", format,
                                             ", from a newer release; this one reads up to format ",
                                             kUpgrades.size()));
  }
  // Opening a current store writes nothing, so it works on a full disk.
  if (format == kUpgrades.size()) return absl::OkStatus();
  RETURN_IF_ERROR(database_.Script(kFileSettings));
  return database_.Transaction([&] {
    for (size_t i = format; i < kUpgrades.size(); ++i) {
      RETURN_IF_ERROR(database_.Script(kUpgrades[i]));
    }
    return database_.Execute(Cat("PRAGMA user_version = ", kUpgrades.size()));
  });
}

absl::Status Store::CheckRoom(size_t bytes) const {
  if (!durable()) return absl::OkStatus();
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(folder_, error);
  const uintmax_t needed = bytes + std::min(kDiskMargin, disk.capacity / 4);
  if (error || disk.available >= needed) return absl::OkStatus();
  return OverLimit("the server's disk is full: ", FormatBytes(disk.available), " is free, and ",
                   FormatBytes(needed), " is needed");
}

void Store::Shrink() {
  // In small steps, since each needs room in the log and holds up other users of the store.
  const int64_t free_pages = database_.Integer("PRAGMA freelist_count").value_or(0);
  for (int64_t pages = 0; pages < free_pages; pages += 128) {
    if (!database_.Script("PRAGMA incremental_vacuum(128)").ok()) break;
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
  return SystemError("sync the data folder");
}

}  // namespace steelyard::server
