#include "client/cli/output_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/base/status.h"

namespace steelyard::cli {

namespace fs = std::filesystem;

OutputFolder::OutputFolder(fs::path path)
    : path_(path.empty() ? "." : std::move(path)),
      on_interrupt_([this](int) { RemoveStaging(); }) {}

OutputFolder::~OutputFolder() {
  CloseFile().IgnoreError();
  const auto lock = DelayInterrupts();
  RemoveStaging();
}

absl::Status OutputFolder::CheckWritable() const {
  std::error_code error;
  fs::path nearest = fs::absolute(path_, error);
  while (!fs::exists(fs::symlink_status(nearest, error)) && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  if (!fs::is_directory(nearest, error)) {
    return BadInput("cannot write in ", path_.string(), ": ", nearest.string(), " is no folder");
  }
  // Only a trial tells: permissions say little for root, or on a network file system.
  std::string trial = nearest / ".steelyard-XXXXXX";
  const auto lock = DelayInterrupts();
  if (!mkdtemp(trial.data())) {
    return BadInput("cannot write in ", path_.string(), ": ", std::strerror(errno));
  }
  fs::remove(trial, error);
  return absl::OkStatus();
}

absl::Status OutputFolder::Write(const std::string& name, std::string_view bytes) {
  if (!file_ || name != names_.back()) {
    RETURN_IF_ERROR(CloseFile());
    RETURN_IF_ERROR(OpenFile(name));
  }
  // A page holds the date.
  if (!name.ends_with(".html")) hashes_[name].Bytes(bytes);
  if (gzfwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) return Failure(name, errno);
  return absl::OkStatus();
}

absl::Status OutputFolder::WriteRecord(client::Source source, const client::Client& client) {
  source.record.clear_results();
  for (auto& [name, hash] : std::exchange(hashes_, {}))
    (*source.record.mutable_results())[name] = hash.HexDigest();
  ASSIGN_OR_RETURN(const auto files, client::RecordFiles(client, std::move(source), path_));
  for (const auto& [name, bytes] : files) RETURN_IF_ERROR(Write(name, bytes));
  return absl::OkStatus();
}

absl::Status OutputFolder::Commit(const std::function<bool(const std::string&)>& stale) {
  RETURN_IF_ERROR(CloseFile());
  const auto lock = DelayInterrupts();
  std::error_code error;
  if (stale) {
    for (const fs::directory_entry& entry : fs::directory_iterator(path_, error)) {
      const std::string name = entry.path().filename();
      if (stale(name) && unlink(entry.path().c_str()) != 0) return Failure(name, errno);
    }
  }
  for (const std::string& name : std::exchange(names_, {})) {
    fs::rename(staging_ / name, path_ / name, error);
    if (error) return Failure(name, error.value());
  }
  RemoveStaging();
  return absl::OkStatus();
}

absl::Status OutputFolder::OpenFile(const std::string& name) {
  if (name.empty() || name == ".." || name.find('/') != std::string::npos) {
    return absl::InternalError(Cat("'", name, "' is no name for a file in ", path_.string()));
  }
  const auto lock = DelayInterrupts();
  if (staging_.empty()) {
    std::error_code error;
    fs::create_directories(path_, error);
    std::string staging = path_ / ".steelyard-XXXXXX";
    if (!mkdtemp(staging.data())) return Failure(name, error ? error.value() : errno);
    staging_ = staging;
  }
  descriptor_ = open((staging_ / name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) return Failure(name, errno);
  names_.push_back(name);
  // zlib closes its copy, and ours is kept for fsync.
  file_ = gzdopen(dup(descriptor_), name.ends_with(".gz") ? "wb1" : "wT");
  return file_ ? absl::OkStatus() : Failure(name, errno);
}

absl::Status OutputFolder::CloseFile() {
  if (!file_) return absl::OkStatus();
  const bool written = gzclose(std::exchange(file_, nullptr)) == Z_OK && fsync(descriptor_) == 0;
  const int error = errno;
  close(descriptor_);
  return written ? absl::OkStatus() : Failure(names_.back(), error);
}

absl::Status OutputFolder::Failure(const std::string& name, int error) const {
  return absl::DataLossError(
      Cat("cannot write ", (path_ / name).string(), ": ", std::strerror(error)));
}

void OutputFolder::RemoveStaging() {
  std::error_code ignored;
  if (!staging_.empty()) fs::remove_all(std::exchange(staging_, {}), ignored);
}

}  // namespace steelyard::cli
