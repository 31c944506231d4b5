// Gathers the parts of an upload, within the memory budget, and reads them into a table.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/base/parallel.h"
#include "core/ids/table_digest.h"
#include "core/io/tables/read_table.h"
#include "core/io/tables/table_builder.h"
#include "server/system/budget.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

class Upload {
 public:
  Upload(Budget& budget, const TableLimits& limits, Edition edition)
      : budget_(budget),
        limits_(limits),
        edition_(edition),
        memory_(budget),
        columns_(limits, edition) {}

  absl::Status Add(const v1::UploadTableRequest& part);

  // Each is called once, after the last part.
  std::string Id() { return digest_.Finish(format_); }
  absl::StatusOr<std::shared_ptr<const Table>> Read(const Execution& execution);

 private:
  absl::Status Count(size_t bytes);
  absl::Status AddFile(const v1::FileChunk& chunk);
  absl::Status AddColumn(const v1::ColumnChunk& chunk);

  Budget& budget_;
  const TableLimits limits_;
  const Edition edition_;
  Reservation memory_;
  size_t bytes_ = 0;
  TableDigest digest_;
  v1::TableFormat format_;
  // Names and contents.
  std::vector<std::pair<std::string, std::string>> files_;
  TableBuilder columns_;
};

}  // namespace steelyard::server
