// A table on disk: the messages of its upload, each after its length as a varint. The file is
// named by the table's id, so reading it back also proves it undamaged.
#pragma once

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "server/store/store.h"
#include "server/system/descriptor.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::server {

// Writes under a temporary name, which is removed unless the file is kept. Does nothing if the
// store has no folder.
class TableFileWriter {
 public:
  explicit TableFileWriter(const Store& store) : store_(store) {}
  ~TableFileWriter();

  absl::Status Append(const v1::UploadTableRequest& part);
  absl::Status Sync();
  absl::Status Keep(const std::string& id);

 private:
  const Store& store_;
  std::string path_;
  Descriptor file_;
  std::string buffer_;
};

absl::Status ReadTableFile(const std::filesystem::path& path,
                           absl::FunctionRef<absl::Status(const v1::UploadTableRequest&)> visit);

}  // namespace steelyard::server
