// Whether chains can be trusted, and if not, what to do next.
#pragma once

#include <string>
#include <vector>

#include "core/analysis/summary.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

inline constexpr double kMostRHat = 1.01;
inline constexpr double kLeastEffectiveDraws = 400;
inline constexpr double kMostDivergentShare = 0.01;

struct Verdict {
  std::vector<std::string> problems = {};
  // About how many times longer the chains must be. 1 if they pass, or if length is not the cure.
  double growth = 1;
  // The chains settled in different modes.
  bool apart = false;
};

Verdict JudgeChains(const DrawTable& draws, const v1::FitSummary& summary);

// A caution, or nothing. The chains must have passed, so that only a heavy tail can be the cause.
std::string DescribeNoisySds(const v1::FitSummary& summary);

}  // namespace steelyard
