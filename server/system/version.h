#pragma once

#include <string_view>

namespace steelyard::server {

inline constexpr std::string_view kVersion = STEELYARD_VERSION;
// Raise this when a client that ignores a new field would misread a result. Before 0.2 they knew
// nothing of cautions, or of draws that turn out to be warm-up.
inline constexpr std::string_view kOldestClient = "0.2";

}  // namespace steelyard::server
