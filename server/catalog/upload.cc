#include "server/catalog/upload.h"

#include <algorithm>
#include <new>
#include <utility>

#include "core/base/buffer.h"
#include "core/base/text.h"
#include "server/sharing/budget.h"
#include "server/system/limits.h"

namespace steelyard::server {
namespace {

// A text cell becomes a number, a code and perhaps a label, however short it is.
constexpr size_t kBytesPerTextCell = 48;
// A decompressed file is held twice as it grows, and then beside its table.
constexpr size_t kCopiesWhileReading = 3;
// From this size on, malloc gives a block its own mapping.
constexpr size_t kOwnMappingBytes = 32 << 20;

absl::Status MixedUpload() { return BadInput("an upload holds files or columns, but not both"); }

}  // namespace

void Upload::File::Reserve(size_t wanted) {
  if (wanted <= capacity) return;
  wanted = std::max(wanted, capacity + capacity / 4);
  char* old = bytes.release();
  char* grown = static_cast<char*>(std::realloc(old, wanted));
  bytes.reset(grown == nullptr ? old : grown);
  if (grown == nullptr) throw std::bad_alloc();
  capacity = wanted;
  if (wanted >= kOwnMappingBytes) AdviseHugePages(grown, wanted);
}

absl::Status Upload::Add(const v1::UploadTableRequest& part) {
  const size_t bytes =
      bytes_ + part.ByteSizeLong() + kBytesPerTextCell * part.column().texts_size();
  if (bytes > limits_.bytes) {
    return OverLimit("the upload passes the limit of ", FormatBytes(limits_.bytes), " for a table");
  }
  // What was allocated under an exemption is checked here.
  Meter::Expect(0);
  if (part.has_file()) {
    RETURN_IF_ERROR(AddFile(part.file()));
  } else if (part.has_column()) {
    RETURN_IF_ERROR(AddColumn(part.column()));
  } else {
    if (!part.has_format()) return BadInput("a part of the upload is empty");
    if (digest_.parts() > 0) return BadInput("an upload's format must come first");
    format_ = part.format();
  }
  if (digest_.parts() > kMostUploadParts) {
    return OverLimit("an upload may have at most ", kMostUploadParts, " files or columns");
  }
  bytes_ = bytes;
  return absl::OkStatus();
}

absl::Status Upload::AddFile(const v1::FileChunk& chunk) {
  if (digest_.parts() > files_.size()) return MixedUpload();
  if (files_.empty() || files_.back().name != chunk.name()) files_.push_back({chunk.name()});
  File& file = files_.back();
  file.Reserve(file.size + chunk.data().size());
  const Exempt exempt;
  digest_.Add(chunk);
  file.size += chunk.data().copy(file.bytes.get() + file.size, chunk.data().size());
  return absl::OkStatus();
}

absl::Status Upload::AddColumn(const v1::ColumnChunk& chunk) {
  if (!files_.empty()) return MixedUpload();
  if (!chunk.texts().empty()) {
    // Texts are added one by one, so room is made first for their column to double.
    Meter::Expect(2 * sizeof(double) * text_cells_);
    text_cells_ += chunk.texts_size();
    const Exempt exempt;
    RETURN_IF_ERROR(digest_.Add(chunk));
    return columns_.Add(chunk);
  }
  v1::ColumnChunk no_cells;
  no_cells.set_name(chunk.name());
  {
    const Exempt exempt;
    RETURN_IF_ERROR(columns_.Add(no_cells));
  }
  // To a column that exists, numbers are added whole or not at all.
  RETURN_IF_ERROR(columns_.Add(chunk));
  const Exempt exempt;
  return digest_.Add(chunk);
}

const std::string& Upload::Id() {
  const Exempt exempt;
  if (id_.empty()) id_ = digest_.Finish(format_);
  return id_;
}

absl::StatusOr<Table> Upload::ReadFiles(const Execution& execution) {
  std::vector<FileBytes> files;
  files.reserve(files_.size());
  for (const File& file : files_) files.push_back({file.name, {file.bytes.get(), file.size}});
  TableLimits limits = limits_;
  limits.bytes = std::min(limits.bytes, budget_ / kCopiesWhileReading);
  ASSIGN_OR_RETURN(Table table, ReadTable(files, format_, execution, limits, edition_));
  RETURN_IF_ERROR(execution.status());
  return table;
}

absl::StatusOr<std::shared_ptr<const Table>> Upload::Read(const Execution& execution) {
  if (digest_.parts() == 0) return BadInput("the upload holds no file and no column");
  if (table_ != nullptr) return table_;
  auto table = std::make_shared<Table>();
  if (files_.empty()) {
    columns_.JoinPieces();
    const Exempt exempt;
    ASSIGN_OR_RETURN(*table, std::move(columns_).Finish(format_));
  } else {
    ASSIGN_OR_RETURN(*table, ReadFiles(execution));
  }
  table_ = std::move(table);
  files_.clear();
  return table_;
}

}  // namespace steelyard::server
