// The ways in which a request can give parameter points.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/model/model.h"

namespace steelyard::server {

using Points = std::vector<std::vector<double>>;

// Needs a value for every free parameter, and no others.
absl::StatusOr<std::vector<double>> PointByName(
    const v1::ModelInfo& model, const google::protobuf::Map<std::string, double>& values);

absl::Status CheckTableCount(size_t tables_of_draws);

// Each appends at most `most` draws, evenly spaced. The parameters are found by name. A table
// may be blinded, and the points are not.
absl::Status AddDraws(const Model& model, const Table& draws, size_t most, Points& points);
absl::Status AddDraws(const v1::ModelInfo& model, std::span<const std::string> columns,
                      std::span<const double> rows, size_t most, Points& points);

}  // namespace steelyard::server
