// The prior of one block: a distribution, cut to the block's `min` and `max`.
#pragma once

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "core/formula/language/binder.h"
#include "core/model/key.h"
#include "core/model/parameters.h"

namespace steelyard {

namespace v1 {
class ParameterSpec;
}  // namespace v1

// Completes `block`, in whose graph `distribution` is bound, and appends its members to `bounds`.
// `formula` is the distribution's, and `name_of` gives a member's name for messages.
absl::Status SetPrior(const v1::ParameterSpec& spec, const Key& key, const Formula& formula,
                      BoundDistribution distribution,
                      absl::FunctionRef<std::string(size_t)> name_of, ParameterBlock& block,
                      Bounds& bounds);

}  // namespace steelyard
