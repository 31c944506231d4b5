#include "server/catalog/upload.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/io/tables/large_buffers.h"
#include "server/system/limits.h"

namespace steelyard::server {
namespace {

// A text cell becomes a number, a code and perhaps a label, however short it is.
constexpr size_t kBytesPerTextCell = 48;
// Room to read all but the most compressed files.
constexpr size_t kLikelyGrowth = 32;
constexpr size_t kLikelyOverhead = 16 << 20;

absl::Status MixedUpload() { return BadInput("an upload holds files or columns, but not both"); }

}  // namespace

absl::Status Upload::Add(const v1::UploadTableRequest& part) {
  RETURN_IF_ERROR(Count(part.ByteSizeLong() + kBytesPerTextCell * part.column().texts_size()));
  if (part.has_file()) return AddFile(part.file());
  if (part.has_column()) return AddColumn(part.column());
  if (!part.has_format()) return BadInput("a part of the upload is empty");
  if (digest_.parts() > 0) return BadInput("an upload's format must come first");
  format_ = part.format();
  return absl::OkStatus();
}

absl::Status Upload::Count(size_t bytes) {
  bytes_ += bytes;
  if (bytes_ > limits_.bytes) {
    return OverLimit("the upload passes the limit of ", FormatBytes(limits_.bytes), " for a table");
  }
  if (digest_.parts() > kMostUploadParts) {
    return OverLimit("an upload may have at most ", kMostUploadParts, " files or columns");
  }
  // A buffer that grows is held twice for a moment.
  return memory_.Resize(2 * bytes_, "the upload");
}

absl::Status Upload::AddFile(const v1::FileChunk& chunk) {
  if (digest_.parts() != files_.size()) return MixedUpload();
  digest_.Add(chunk);
  if (digest_.parts() > files_.size()) files_.emplace_back(chunk.name(), "");
  AppendBytes(files_.back().second, chunk.data(), std::min(limits_.bytes, budget_.limit() / 2));
  return absl::OkStatus();
}

absl::Status Upload::AddColumn(const v1::ColumnChunk& chunk) {
  if (!files_.empty()) return MixedUpload();
  RETURN_IF_ERROR(digest_.Add(chunk));
  return columns_.Add(chunk);
}

absl::StatusOr<std::shared_ptr<const Table>> Upload::Read(const Execution& execution) {
  if (digest_.parts() == 0) return BadInput("the upload holds no file and no column");
  const auto table = std::make_shared<Table>();
  Reservation memory(budget_);
  if (files_.empty()) {
    ASSIGN_OR_RETURN(*table, std::move(columns_).Finish(format_));
  } else {
    memory_.Settle(bytes_);
    std::vector<FileBytes> files;
    files.reserve(files_.size());
    for (const auto& [name, bytes] : files_) files.push_back({name, bytes});
    const auto read = [&](size_t bytes) {
      TableLimits limits = limits_;
      // The limit holds for the table, and for a decompressed file, held twice as it grows.
      limits.bytes = std::min(limits.bytes, bytes / 3);
      ASSIGN_OR_RETURN(*table, ReadTable(files, format_, execution, limits, edition_));
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(memory.Offer(read, kLikelyOverhead + kLikelyGrowth * bytes_));
    files_.clear();
  }
  RETURN_IF_ERROR(execution.status());
  memory.Settle(table->bytes());
  memory_.Settle(0);
  return Charged<Table>(table, std::move(memory));
}

}  // namespace steelyard::server
