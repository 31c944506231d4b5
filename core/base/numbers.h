#pragma once

#include <cstddef>
#include <limits>

namespace steelyard {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

constexpr size_t DivideUp(size_t count, size_t unit) { return (count + unit - 1) / unit; }
constexpr size_t RoundUp(size_t count, size_t unit) { return DivideUp(count, unit) * unit; }

}  // namespace steelyard
