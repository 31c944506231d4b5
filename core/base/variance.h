#pragma once

#include <span>

namespace steelyard {

// The mean squared distance of the values from their mean.
inline double VarianceOfValues(std::span<const double> values) {
  double mean = 0;
  double variance = 0;
  for (const double value : values) mean += value / values.size();
  for (const double value : values) variance += (value - mean) * (value - mean) / values.size();
  return variance;
}

}  // namespace steelyard
