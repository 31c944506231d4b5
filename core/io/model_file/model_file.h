// Reads a model file: TOML that maps onto ModelSpec, key by key and in the file's order.
//
// This checks form: the keys and the types of their values. Model::Build checks meaning, and finds
// the line of a key in the spec's SourceMap, by paths such as `parameters.om.prior`, `define.M`,
// `tables.simulated.columns[2]` and `terms.hubble.axes[0].on`. A string that stands for a list, or
// for a table's main key, is there under both paths.
#pragma once

#include <cstddef>
#include <string_view>

#include "core/base/status.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {

inline constexpr size_t kLargestModelFile = size_t{4} << 20;

// `name` is shown in errors. Tables in files come back as TableFiles, for the client to upload.
absl::StatusOr<v1::ModelSpec> ParseModelFile(std::string_view name, std::string_view text);

}  // namespace steelyard
