// Which vector instructions the process uses.
#pragma once

#include <string>

namespace steelyard {

std::string SimdTargetName();

// Leaves AVX-512 unused, so that the results are the same bits as where there is only AVX2.
// Call it before anything is computed.
void ForgoAvx512();

}  // namespace steelyard
