#pragma once

#include <gtest/gtest.h>

#include "hwy/targets.h"

namespace steelyard::testing {

// Calls `body` with each instruction set that this machine runs. A formula keeps the machine code
// that it was staged with, so `body` must stage its own.
template <typename Body>
void OnEveryTarget(Body body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    SCOPED_TRACE(hwy::TargetName(target));
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace steelyard::testing
