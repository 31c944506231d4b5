#include "core/io/file_sink.h"

#include <algorithm>

namespace steelyard {

absl::Status WriteBytes(std::string_view name, std::string_view bytes, const FileSink& sink) {
  do {
    const std::string_view piece = bytes.substr(0, kLargestFilePiece);
    RETURN_IF_ERROR(sink(name, piece));
    bytes.remove_prefix(piece.size());
  } while (!bytes.empty());
  return absl::OkStatus();
}

}  // namespace steelyard
