// The function `integrate`. Each integral becomes a Routine of whatever its integrand and limits
// read.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "core/formula/language/library.h"

namespace steelyard {

void DefineIntegrate(Library& library);

// Calls `evaluate`, and names an integral that failed on this thread meanwhile, if any did.
std::string FailedIntegral(absl::FunctionRef<void()> evaluate);

}  // namespace steelyard
