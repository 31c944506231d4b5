// Runs formulas of the parameters a, b, c and of given columns.
#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "core/astro/library.h"
#include "core/formula/language/binder.h"
#include "core/formula/runtime/row_function.h"
#include "tests/support/status.h"
#include "tests/support/targets.h"

namespace steelyard::testing {

using Values = std::vector<double>;

class Workbench {
 public:
  explicit Workbench(std::vector<Column> columns = {{.name = "x", .numbers = {0}}})
      : table_{std::move(columns)} {
    rows_.resize(table_.rows());
    std::iota(rows_.begin(), rows_.end(), 0);
    scope.parameters = {{"a", {.index = 0}}, {"b", {.index = 1}}, {"c", {.index = 2}}};
  }

  absl::StatusOr<NodeId> Bind(const std::string& text) {
    ASSIGN_OR_RETURN(const Formula formula, Formula::Parse(text, "here"));
    return Binder(graph, scope, &table_, "t").Bind(formula);
  }

  double Constant(const std::string& text) {
    return graph.AsConstant(Must(Bind(text))).value_or(-999);
  }

  RowFunction Stage(const std::string& text) {
    const NodeId root = Must(Bind(text));
    return Must(RowFunction::Build(graph, {{root}}, {&table_, rows_}));
  }

  Values Evaluate(const RowFunction& function, const Values& point) const {
    Values values(rows_.size());
    function.Evaluate(point, {{values.data()}});
    return values;
  }
  Values Evaluate(const std::string& text, const Values& point = {0, 0, 0}) {
    return Evaluate(Stage(text), point);
  }

  // Of the sum over the rows.
  Values Gradient(const RowFunction& function, const Values& point) const {
    const RowFunction::Point at(function, point, true);
    RowFunction::Tiles tiles(at);
    Values totals(function.totals());
    for (size_t first = 0; first < rows_.size(); first += kTileRows) {
      const size_t count = std::min(kTileRows, rows_.size() - first);
      tiles.Forward(first, count);
      std::fill_n(tiles.seed(0), count, 1);
      tiles.Backward(totals.data());
    }
    Values gradient(point.size());
    at.AddGradient(totals, 1, gradient);
    return gradient;
  }

  void ExpectRightGradient(const std::string& text, const Values& point, double tolerance = 2e-6) {
    SCOPED_TRACE(text);
    const RowFunction function = Stage(text);
    const Values gradient = Gradient(function, point);
    for (size_t i = 0; i < point.size(); ++i) {
      const auto shifted = [&](double step) {
        Values moved = point;
        moved[i] += step;
        const Values values = Evaluate(function, moved);
        return std::accumulate(values.begin(), values.end(), 0.0);
      };
      constexpr double kStep = 1e-4;
      const double expected =
          (8 * (shifted(kStep) - shifted(-kStep)) - (shifted(2 * kStep) - shifted(-2 * kStep))) /
          (12 * kStep);
      EXPECT_NEAR(gradient[i], expected, tolerance * (1 + std::abs(expected))) << "parameter " << i;
    }
  }

  Graph graph;
  Scope scope{.library = &LibraryWithAstronomy()};

 private:
  Table table_;
  std::vector<uint32_t> rows_;
};

// `count` values from `low` to `high`.
inline Column Spread(std::string name, double low, double high, size_t count) {
  Column column{.name = std::move(name)};
  for (size_t i = 0; i < count; ++i) column.numbers.push_back(low + (high - low) * i / (count - 1));
  return column;
}

}  // namespace steelyard::testing
