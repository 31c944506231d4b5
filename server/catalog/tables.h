// The uploaded tables. Each user has a list of their own, and sees nothing of the others', but
// equal tables share their file and their memory. Thread-safe.
//
// An id may be cut to any prefix that is unique.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "core/base/parallel.h"
#include "core/io/tables/read_table.h"
#include "server/catalog/cache.h"
#include "server/store/store.h"
#include "server/system/budget.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

class Tables {
 public:
  // Fills in the next part of an upload, or returns false after the last.
  using Parts = absl::FunctionRef<absl::StatusOr<bool>(v1::UploadTableRequest&)>;

  Tables(Store& store, Budget& budget, const TableLimits& limits)
      : store_(store), budget_(budget), limits_(limits) {}

  // Finishes or removes the uploads that a crash cut short. Any other file without a record is
  // kept, since it may be the record that was lost. Call it before serving.
  absl::Status Tidy();

  absl::StatusOr<v1::TableInfo> Add(const std::string& owner, Parts next,
                                    const Execution& execution);
  absl::StatusOr<v1::TableInfo> Info(const std::string& owner, const std::string& id);
  absl::StatusOr<v1::TableList> List(const std::string& owner);
  // Refuses while one of the owner's models uses it.
  absl::Status Delete(const std::string& owner, const std::string& id);

  // Reads it from its file if it is not in memory.
  absl::StatusOr<std::shared_ptr<const Table>> Get(const std::string& owner, const std::string& id,
                                                   const Execution& execution);

  bool EvictOne() { return store_.durable() && cache_.EvictOne(); }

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
  std::mutex changing_;
  Cache<Table> cache_;
};

}  // namespace steelyard::server
