#include "server/service/points.h"

#include <algorithm>
#include <cmath>

#include <set>
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/analysis/blinding/blinding.h"
#include "core/analysis/fit/row_weights.h"
#include "core/analysis/fit/unsaved.h"
#include "core/base/text.h"
#include "core/base/thinning.h"
#include "server/system/limits.h"

namespace steelyard::server {
namespace {

absl::Status AddRows(const v1::ModelInfo& model, std::span<const std::string> columns,
                     std::span<const uint32_t> rows,
                     absl::FunctionRef<double(size_t row, size_t column)> cell, Points& points) {
  absl::flat_hash_map<std::string, size_t> by_name;
  for (size_t i = 0; i < columns.size(); ++i) by_name.emplace(columns[i], i);
  std::vector<size_t> places;
  for (const auto& parameter : model.parameters()) {
    const auto found = by_name.find(parameter.name());
    places.push_back(found == by_name.end() ? columns.size() : found->second);
    if (found == by_name.end() && !parameter.unsaved()) {
      return BadInput("the draws have no column ", Quoted(parameter.name()),
                      ": are they from this model?");
    }
  }
  for (const size_t row : rows) {
    std::vector<double>& point = points.emplace_back();
    for (const size_t place : places) {
      point.push_back(place == columns.size() ? kNaN : cell(row, place));
      if (place == columns.size() || std::isfinite(point.back())) continue;
      return BadInput("draw ", row + 1, " has no finite number for ", Quoted(columns[place]));
    }
  }
  return absl::OkStatus();
}

absl::Status AddRowsOfTable(const v1::ModelInfo& model, const Table& draws, size_t most,
                            Points& points) {
  const auto cell = [&](size_t row, size_t column) { return draws.columns[column].numbers[row]; };
  const Column* weights = FindWeights(draws);
  const bool names_a_parameter =
      std::ranges::count(model.parameters(), "weight", &v1::ParameterInfo::name) +
          std::ranges::count(model.derived(), "weight") >
      0;
  if (weights == nullptr || (names_a_parameter && !HasMinusLogPosterior(draws))) {
    return AddRows(model, draws.names(), SpreadEvenly(draws.rows(), most), cell, points);
  }
  RETURN_IF_ERROR(CheckWeights(draws, *weights));
  const double count = std::min<double>(most, CountRepeats(weights->numbers).value_or(most));
  return AddRows(model, draws.names(), Resample(weights->numbers, count), cell, points);
}

}  // namespace

absl::StatusOr<std::vector<double>> PointByName(
    const v1::ModelInfo& model, const google::protobuf::Map<std::string, double>& values) {
  std::vector<std::string> names;
  for (const auto& parameter : model.parameters()) names.push_back(parameter.name());
  const std::set<std::string_view> known(names.begin(), names.end());
  for (const auto& [name, value] : values) {
    if (!known.contains(name)) {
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

absl::Status AddDraws(const Model& model, const Table& draws, size_t most, Points& points) {
  const size_t before = points.size();
  RETURN_IF_ERROR(AddRowsOfTable(model.info(), draws, most, points));
  return Blinding(model).Reveal(draws, std::span(points).subspan(before));
}

std::string FillMissing(const Model& model, double position,
                        std::span<std::vector<double>> points) {
  // No two members get the same value, or a contrast of them would not move.
  std::vector<double> values(model.parameters().size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = position * (1 + std::sin(i + 1.0) / 2);
  model.parameters().Constrain(values, values);
  std::string first;
  for (std::vector<double>& point : points) {
    for (size_t i = 0; i < point.size(); ++i) {
      if (!std::isnan(point[i])) continue;
      point[i] = values[i];
      if (first.empty()) first = model.info().parameters(i).name();
    }
  }
  return first;
}

absl::Status AddDraws(const v1::ModelInfo& model, const v1::Run& run, const v1::ModelInfo& origin,
                      std::span<const double> rows, size_t most, Points& points) {
  // The sampler's statistics need no names.
  std::vector<std::string> columns(run.columns_size() + CountUnsaved(origin));
  auto next = columns.end() - origin.derived_size() - origin.parameters_size();
  for (const auto& parameter : origin.parameters()) *next++ = parameter.name();
  std::ranges::copy(origin.derived(), next);
  const auto cell = [&](size_t row, size_t column) { return rows[row * columns.size() + column]; };
  return AddRows(model, columns, SpreadEvenly(rows.size() / columns.size(), most), cell, points);
}

}  // namespace steelyard::server
