// The uploaded tables. Each user has a list of their own, and sees nothing of the others', but
// equal tables share their file and their memory. Thread-safe.
//
// An id may be cut to any prefix that is unique.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "core/base/parallel.h"
#include "core/io/tables/read_table.h"
#include "server/catalog/cache.h"
#include "server/catalog/upload.h"
#include "server/sharing/budget.h"
#include "server/store/store.h"
#include "server/store/table_file.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

class Tables {
 public:
  // An upload under way. A call that runs short of memory can be made again.
  class Incoming {
   public:
    Incoming(Tables& tables, std::string owner);

    absl::Status Add(const v1::UploadTableRequest& part);
    absl::StatusOr<v1::TableInfo> Finish(const Execution& execution);

   private:
    Tables& tables_;
    const std::string owner_;
    Upload upload_;
    TableFileWriter file_;
  };

  Tables(Store& store, Budget& budget, const TableLimits& limits)
      : store_(store), budget_(budget), limits_(limits) {}

  // Finishes or removes the uploads that a crash cut short. Any other file without a record is
  // kept, since it may be the record that was lost. Call it before serving.
  absl::Status Tidy();

  absl::StatusOr<v1::TableInfo> Info(const std::string& owner, const std::string& id);
  absl::StatusOr<v1::TableList> List(const std::string& owner);
  // Refuses while one of the owner's models uses it.
  absl::Status Delete(const std::string& owner, const std::string& id);

  // Reads it from its file if it is not in memory.
  absl::StatusOr<std::shared_ptr<const Table>> Get(const std::string& owner, const std::string& id,
                                                   const Execution& execution);

  bool EvictOne() { return store_.durable() && cache_.EvictOne(); }
  // Of the tables that cannot be evicted, since they have no files.
  size_t permanent_bytes() const { return permanent_bytes_; }

 private:
  absl::StatusOr<std::shared_ptr<const Table>> Load(const std::string& id, Edition edition,
                                                    const Execution& execution);
  // The id for a table that was just read from an upload with the id `upload_id`.
  absl::StatusOr<std::string> IdFor(const std::string& owner, const std::string& upload_id,
                                    const Table& table, const Execution& execution);
  absl::StatusOr<bool> IsOwned(const std::string& id);
  absl::Status DropIfUnowned(const std::string& id);

  Store& store_;
  Budget& budget_;
  const TableLimits limits_;
  // Held while a table's row, file and cache entry disagree.
  Mutex changing_;
  std::atomic<size_t> permanent_bytes_ = 0;
  Cache<Table> cache_;
};

}  // namespace steelyard::server
