#pragma once

#include <optional>
#include <string_view>

namespace steelyard {

// The modified Julian date of an ISO date or time: 2024-01-09 or 20240109, perhaps followed by T
// or a space, 18:30, seconds with any decimals, and a zone such as Z or +01:00. Slashes may stand
// for the date's hyphens. The time scale is the text's own, so every day has 86,400 seconds.
std::optional<double> ModifiedJulianDate(std::string_view text);

}  // namespace steelyard
