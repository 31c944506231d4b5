// NumPy's .npz: a zip archive of .npy files, read through libzip.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace steelyard {

bool IsNpz(std::string_view bytes);

// The .npy file of the array called `key`, which may be empty if there is only one.
absl::StatusOr<std::string> ArrayOfNpz(std::string_view bytes, const std::string& key,
                                       size_t most_bytes);

}  // namespace steelyard
