// The mean and the variance of each element of some vectors, which are not kept.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace steelyard {

struct RunningMoments {
  // By Welford's method.
  void Add(std::span<const double> values);
  void Merge(const RunningMoments& other);

  int64_t count = 0;
  // Empty while the count is 0.
  std::vector<double> means = {};
  // The sums of the squared distances from the means.
  std::vector<double> squares = {};
};

}  // namespace steelyard
