#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/base/table.h"

namespace steelyard {

// The text of a commented model file that runs as written: a straight line through two of the
// table's columns, or the mean and scatter of its only one. The model names the table by `path`.
absl::StatusOr<std::string> StarterModel(std::string_view path, const Table& table);

}  // namespace steelyard
