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

// A file is `upload-XXXXXX` while it is written, `ID.pending` while its table is recorded, and only
// then `ID`. So a crash leaves nothing that could be mistaken for a table whose record was lost.
inline constexpr std::string_view kUploadPrefix = "upload-";
inline constexpr std::string_view kPendingSuffix = ".pending";

// Removes the file unless it is kept. Does nothing if the store has no folder.
class TableFileWriter {
 public:
  explicit TableFileWriter(Store& store) : store_(store) {}
  ~TableFileWriter();

  absl::Status Append(const v1::UploadTableRequest& part);
  absl::Status Sync();
  // Keeps the file if `record` succeeds.
  absl::Status Keep(const std::string& id, absl::FunctionRef<absl::Status()> record);

 private:
  absl::Status Rename(const std::string& name);

  Store& store_;
  std::string path_;
  Descriptor file_;
  std::string buffer_;
};

absl::Status ReadTableFile(const std::filesystem::path& path,
                           absl::FunctionRef<absl::Status(const v1::UploadTableRequest&)> visit);

}  // namespace steelyard::server
