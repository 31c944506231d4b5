// Gathers the parts of an upload, and reads them into a table. A call that runs short of memory
// changes nothing, so it can be made again.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/base/parallel.h"
#include "core/ids/table_digest.h"
#include "core/io/tables/read_table.h"
#include "core/io/tables/table_builder.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

class Upload {
 public:
  Upload(size_t budget, const TableLimits& limits, Edition edition)
      : budget_(budget), limits_(limits), edition_(edition), columns_(limits, edition) {}

  absl::Status Add(const v1::UploadTableRequest& part);

  // Each is called after the last part.
  const std::string& Id();
  absl::StatusOr<std::shared_ptr<const Table>> Read(const Execution& execution);

 private:
  // Its bytes grow by realloc, which moves a large block without copying it.
  struct File {
    std::string name;
    std::unique_ptr<char, decltype(&std::free)> bytes = {nullptr, std::free};
    size_t size = 0;
    size_t capacity = 0;

    void Reserve(size_t wanted);
  };

  absl::Status AddFile(const v1::FileChunk& chunk);
  absl::Status AddColumn(const v1::ColumnChunk& chunk);
  absl::StatusOr<Table> ReadFiles(const Execution& execution);

  const size_t budget_;
  const TableLimits limits_;
  const Edition edition_;
  size_t bytes_ = 0;
  size_t text_cells_ = 0;
  TableDigest digest_;
  std::string id_;
  v1::TableFormat format_;
  std::vector<File> files_;
  TableBuilder columns_;
  std::shared_ptr<Table> table_;
};

}  // namespace steelyard::server
