#pragma once

namespace steelyard {

// A weight is 2^x to within this, and 0 below it, where its square would be subnormal.
inline constexpr double kLeastWeight = 0x1p-500;
inline constexpr double kLeastPowerOfWeight = -500;

}  // namespace steelyard
