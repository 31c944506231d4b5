// The ways in which a request can give parameter points.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/base/table.h"
#include "core/model/model.h"
#include "steelyard/v1/run.pb.h"

namespace steelyard::server {

using Points = std::vector<std::vector<double>>;

// Needs a value for every free parameter, and no others.
absl::StatusOr<std::vector<double>> PointByName(
    const v1::ModelInfo& model, const google::protobuf::Map<std::string, double>& values);

absl::Status CheckTableCount(size_t tables_of_draws);

// Each appends at most `most` draws, evenly spaced. The parameters are found by name, and an
// unsaved one that is missing is NaN. A table may be blinded, and the points are not.
absl::Status AddDraws(const Model& model, const Table& draws, size_t most, Points& points);
// `rows` are whole rows of a run, whose own model is `origin`.
absl::Status AddDraws(const v1::ModelInfo& model, const v1::Run& run, const v1::ModelInfo& origin,
                      std::span<const double> rows, size_t most, Points& points);

// Puts a value within its bounds in the place of each NaN: that of an unconstrained coordinate near
// `position`. Returns the name of the first such parameter, or nothing.
std::string FillMissing(const Model& model, double position, std::span<std::vector<double>> points);

}  // namespace steelyard::server
