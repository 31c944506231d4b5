#pragma once

#include <string_view>

namespace steelyard::server {

inline constexpr std::string_view kVersion = STEELYARD_VERSION;

}  // namespace steelyard::server
