#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace steelyard {

// Up to `most` of the rows 0 to count - 1, evenly spread. If the rows go through several `walkers`
// in turn, so do the picks: an even stride could fall on the same walker every time.
inline std::vector<uint32_t> SpreadEvenly(size_t count, size_t most, size_t walkers = 1) {
  std::vector<uint32_t> picks(std::min(count, most));
  for (size_t i = 0; i < picks.size(); ++i)
    picks[i] = (2 * i + 1) * count / (2 * picks.size()) / walkers * walkers + i % walkers;
  return picks;
}

}  // namespace steelyard
