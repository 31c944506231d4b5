// From a file's bytes to its content.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/base/parallel.h"
#include "core/base/status.h"

namespace steelyard {

bool IsGzip(std::string_view bytes);

// All the members of a gzip file. Stops as soon as they pass `most_bytes`.
absl::StatusOr<std::string> Gunzip(std::string_view bytes, size_t most_bytes,
                                   const Execution& execution);

// Text without its byte-order mark, and with a line feed at the end of each line. It points into
// `bytes`, or into `storage` if it had to be rewritten. Refuses binary files, by name if it can.
absl::StatusOr<std::string_view> PlainText(std::string_view bytes, std::string& storage);

}  // namespace steelyard
