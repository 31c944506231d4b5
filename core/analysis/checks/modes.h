// Chains, or walkers, that have settled apart from the rest. Each function gives the problem in
// words, or nothing if there is none.
#pragma once

#include <string>

#include "core/analysis/summary.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

// Chains are in different modes if each is steady on its own and a wide gap lies between them.
std::string DescribeModes(const DrawTable& draws, const v1::FitSummary& summary);

// A walker is stuck if it hardly ever moves, or never rises to the others' typical height.
std::string DescribeStuckWalkers(const DrawTable& draws);

}  // namespace steelyard
