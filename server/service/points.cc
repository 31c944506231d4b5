#include "server/service/points.h"

#include <algorithm>
#include <cmath>

#include "absl/functional/function_ref.h"
#include "core/base/text.h"
#include "core/base/thinning.h"
#include "server/system/limits.h"

namespace steelyard::server {
namespace {

absl::Status AddThinned(const v1::ModelInfo& model, std::span<const std::string> columns,
                        size_t rows, absl::FunctionRef<double(size_t row, size_t column)> cell,
                        size_t most, Points& points) {
  std::vector<size_t> places;
  for (const auto& parameter : model.parameters()) {
    places.push_back(std::ranges::find(columns, parameter.name()) - columns.begin());
    if (places.back() == columns.size()) {
      return BadInput("the draws have no column ", Quoted(parameter.name()),
                      ": are they from this model?");
    }
  }
  for (const size_t row : SpreadEvenly(rows, most)) {
    std::vector<double>& point = points.emplace_back();
    for (const size_t place : places) {
      point.push_back(cell(row, place));
      if (std::isfinite(point.back())) continue;
      return BadInput("draw ", row + 1, " has no finite number for ", Quoted(columns[place]));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<double>> PointByName(
    const v1::ModelInfo& model, const google::protobuf::Map<std::string, double>& values) {
  std::vector<std::string> names;
  for (const auto& parameter : model.parameters()) names.push_back(parameter.name());
  for (const auto& [name, value] : values) {
    if (std::ranges::find(names, name) == names.end()) {
      return BadInput("there is no free parameter ", Quoted(name), Suggestion(name, names));
    }
    if (std::isnan(value)) return BadInput(Quoted(name), " is NaN");
  }
  std::vector<double> point;
  for (const std::string& name : names) {
    if (!values.contains(name)) return BadInput("the point has no value for ", Quoted(name));
    point.push_back(values.at(name));
  }
  return point;
}

absl::Status CheckTableCount(size_t tables_of_draws) {
  if (tables_of_draws <= kMostDrawTables) return absl::OkStatus();
  return OverLimit("draws may come from at most ", kMostDrawTables, " tables");
}

absl::Status AddDraws(const v1::ModelInfo& model, const Table& draws, size_t most, Points& points) {
  const auto cell = [&](size_t row, size_t column) { return draws.columns[column].numbers[row]; };
  return AddThinned(model, draws.names(), draws.rows(), cell, most, points);
}

absl::Status AddDraws(const v1::ModelInfo& model, std::span<const std::string> columns,
                      std::span<const double> rows, size_t most, Points& points) {
  const auto cell = [&](size_t row, size_t column) { return rows[row * columns.size() + column]; };
  return AddThinned(model, columns, rows.size() / columns.size(), cell, most, points);
}

}  // namespace steelyard::server
