// What a term expects to see at one point. core/analysis/predict mixes these over a posterior.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/base/numbers.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/base/table.h"

namespace steelyard {

// A normal distribution for each row, and joint draws of all the rows.
struct Prediction {
  std::vector<double> means = {};
  std::vector<double> variances = {};
  std::vector<std::vector<double>> draws = {};

  // For values that the parameters alone decide.
  static Prediction Certain(const std::vector<double>& values, size_t draws) {
    return {values, std::vector<double>(values.size()), std::vector(draws, values)};
  }
};

// One quantity of one term, at fixed rows. The term must outlive it.
struct Predictor {
  size_t rows = 0;
  // Makes the columns that say where each row lies.
  std::function<Table()> places = {};
  // The memory that one point borrows.
  double work_bytes = 0;
  // The prediction at a point, with a joint draw for each stream.
  std::function<absl::StatusOr<Prediction>(std::span<const double> point, std::span<Random> streams,
                                           const Execution&)>
      at = {};
};

// Some columns of a table, at rows that may repeat.
inline Table SelectCells(const Table& table, std::span<const size_t> columns,
                         std::span<const uint32_t> rows) {
  Table cells;
  for (const size_t index : columns) {
    const Column& column = table.columns[index];
    Column& picked = cells.columns.emplace_back(Column{
        .name = column.name, .labels = column.labels, .has_identifiers = column.has_identifiers});
    for (const uint32_t row : rows) {
      picked.numbers.push_back(column.numbers[row]);
      if (column.has_text()) picked.codes.push_back(column.codes[row]);
    }
  }
  return cells;
}

// A column of text with these labels, which are distinct.
inline Column LabelColumn(std::string name, std::vector<std::string> labels,
                          std::vector<uint32_t> codes) {
  std::vector<double> numbers(codes.size(), kNaN);
  return {.name = std::move(name),
          .numbers = std::move(numbers),
          .codes = std::move(codes),
          .labels = std::move(labels)};
}

}  // namespace steelyard
