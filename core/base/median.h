#pragma once

#include <algorithm>
#include <vector>

namespace steelyard {

// Of an even count, the upper of the middle two. There must be a value, and no NaN.
inline double Median(std::vector<double> values) {
  std::ranges::nth_element(values, values.begin() + values.size() / 2);
  return values[values.size() / 2];
}

}  // namespace steelyard
