// The conditions of `require`, which cut the joint prior.
#pragma once

#include <optional>

#include "core/formula/language/scope.h"
#include "core/model/parameters.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {

// Nothing if the spec has none. The part of the prior that is kept comes from quasi-random points,
// which depend on nothing but the spec. It is left at 1 if a condition reads a parameter without a
// proper prior.
absl::StatusOr<std::optional<Parameters::Conditions>> ReadConditions(const v1::ModelSpec& spec,
                                                                     const Scope& scope,
                                                                     const Parameters& parameters);

}  // namespace steelyard
