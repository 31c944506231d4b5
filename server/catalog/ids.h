// The id of a model. docs/api.md defines its layout, which must never change: stores hold it.
#pragma once

#include <string>

#include "core/base/status.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard::server {

// Leaves out the spec's `source`. Fails on a field that this release does not know, since to
// ignore it would be to compute some other model.
absl::StatusOr<std::string> ModelId(const v1::ModelSpec& spec);

}  // namespace steelyard::server
