// How many evaluations the checks of a fit may spend. That follows the model's sizes and never the
// clock, so that a seed gives the same result on a busy machine.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/model/model.h"

namespace steelyard {

// In evaluations without a gradient.
struct Effort {
  // The first round of the search of the prior, which is all that a single peak gets.
  int64_t search = 0;
  // The importance sample, if it shows nothing amiss.
  int64_t importance = 0;
  // Either of them, once it has found something to follow up.
  int64_t most = 0;
};

inline Effort EffortFor(const Model& model) {
  // Rough costs of an evaluation, in nanoseconds.
  constexpr double kFixed = 300, kPerParameter = 120, kPerRow = 2;
  // A cheap model gets a time that nobody notices. A costly one gets the least counts, which are
  // a small part of what its chains take.
  constexpr double kSearchTime = 20e6, kImportanceTime = 8e6, kMostTime = 8e9;
  const double time = kFixed + kPerParameter * model.parameters().size() + kPerRow * model.cost();
  const auto count = [&](double total, double least, double most) {
    return static_cast<int64_t>(std::clamp(total / time, least, most));
  };
  return {.search = count(kSearchTime, 1200, 40'000),
          .importance = count(kImportanceTime, 800, 8000),
          .most = count(kMostTime, 10'000, 1e6)};
}

}  // namespace steelyard
