#include "server/store/table_file.h"

#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "server/system/errors.h"
#include "server/system/limits.h"

namespace steelyard::server {

TableFileWriter::~TableFileWriter() {
  if (!path_.empty()) unlink(path_.c_str());
}

absl::Status TableFileWriter::Append(const v1::UploadTableRequest& part) {
  if (!store_.durable()) return absl::OkStatus();
  if (!file_.is_open()) {
    std::string path = store_.table_folder() / Cat(kUploadPrefix, "XXXXXX");
    file_ = Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_.is_open()) return SystemError("store the table");
    path_ = std::move(path);
  }
  buffer_.clear();
  google::protobuf::io::StringOutputStream stream(&buffer_);
  google::protobuf::util::SerializeDelimitedToZeroCopyStream(part, &stream);
  RETURN_IF_ERROR(store_.CheckRoom(buffer_.size()));
  for (std::string_view rest = buffer_; !rest.empty();) {
    const ssize_t written = write(file_.number(), rest.data(), rest.size());
    if (written < 0 && errno != EINTR) return SystemError("store the table");
    if (written > 0) rest.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status TableFileWriter::Sync() {
  if (file_.is_open() && fsync(file_.number()) != 0) return SystemError("store the table");
  return absl::OkStatus();
}

absl::Status TableFileWriter::Rename(const std::string& name) {
  std::string path = store_.table_folder() / name;
  if (std::rename(path_.c_str(), path.c_str()) != 0) return SystemError("store the table");
  path_ = std::move(path);
  return SyncFolder(store_.table_folder());
}

absl::Status TableFileWriter::Keep(const std::string& id,
                                   absl::FunctionRef<absl::Status()> record) {
  if (!file_.is_open()) return record();
  RETURN_IF_ERROR(Rename(Cat(id, kPendingSuffix)));
  RETURN_IF_ERROR(record());
  absl::Status renamed = Rename(id);
  path_.clear();
  return renamed;
}

absl::Status ReadTableFile(const std::filesystem::path& path,
                           absl::FunctionRef<absl::Status(const v1::UploadTableRequest&)> visit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open() && errno != ENOENT) return SystemError("read a stored table");
  if (!file.is_open()) return absl::DataLossError("its file is missing");
  google::protobuf::io::FileInputStream stream(file.number(), kChunkValues * sizeof(double));
  v1::UploadTableRequest part;
  bool at_end = false;
  while (google::protobuf::util::ParseDelimitedFromZeroCopyStream(&part, &stream, &at_end)) {
    RETURN_IF_ERROR(visit(part));
    part.Clear();
  }
  // A file server that is down has lost nothing.
  errno = stream.GetErrno();
  if (errno != 0) return SystemError("read a stored table");
  return at_end ? absl::OkStatus() : absl::DataLossError("its file is damaged");
}

}  // namespace steelyard::server
