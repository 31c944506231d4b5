// Where writers send their files.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace steelyard {

inline constexpr size_t kLargestFilePiece = size_t{512} << 10;

// Takes the pieces of one file in order, then those of the next. Every file has at least one
// piece, and none is larger than kLargestFilePiece. An error ends the writer, which returns it.
using FileSink = std::function<absl::Status(std::string_view name, std::string_view piece)>;

// Sends the whole of a file, or its next part, in pieces.
absl::Status WriteBytes(std::string_view name, std::string_view bytes, const FileSink& sink);

}  // namespace steelyard
