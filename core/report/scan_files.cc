#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/io/csv_writer.h"
#include "core/report/page.h"
#include "core/report/report.h"

namespace steelyard {
namespace {

// Of one axis in a figure, and of axes in the page.
constexpr size_t kMostScanCells = 150;
constexpr size_t kMostScanAxes = 6;

double ScanValue(const v1::ScanAxis& axis, int index) {
  return std::lerp(axis.min(), axis.max(),
                   static_cast<double>(index) / std::max(1, axis.points() - 1));
}

// The index on each axis of a grid's points in turn, the last axis varying fastest.
void AdvanceIndex(const v1::ScanGrid& grid, std::vector<int>& index) {
  for (int axis = grid.axes_size() - 1; axis >= 0 && ++index[axis] == grid.axes(axis).points();
       --axis) {
    index[axis] = 0;
  }
}

absl::Status WriteScanCsv(const v1::ScanGrid& grid, const FileSink& sink) {
  CsvWriter file("scan.csv", sink);
  for (const v1::ScanAxis& axis : grid.axes()) file.Text(axis.parameter());
  file.Text("log_likelihood");
  RETURN_IF_ERROR(file.EndRow());
  std::vector<int> index(grid.axes_size());
  for (const double value : grid.log_likelihood()) {
    for (int axis = 0; axis < grid.axes_size(); ++axis)
      file.Number(ScanValue(grid.axes(axis), index[axis]));
    file.Number(value);
    RETURN_IF_ERROR(file.EndRow());
    AdvanceIndex(grid, index);
  }
  return file.Finish();
}

// A long axis is shown in cells of several points each.
size_t PointsPerCell(const v1::ScanAxis& axis) { return DivideUp(axis.points(), kMostScanCells); }
size_t CellCount(const v1::ScanAxis& axis) { return DivideUp(axis.points(), PointsPerCell(axis)); }

// The best value in each cell of two axes, over all the others, with x varying fastest. If the two
// are one axis, there is a single row.
Json Profile(const v1::ScanGrid& grid, int x, int y) {
  const size_t width = CellCount(grid.axes(x));
  const size_t x_step = PointsPerCell(grid.axes(x));
  const size_t y_step = PointsPerCell(grid.axes(y));
  std::vector<double> best(width * (x == y ? 1 : CellCount(grid.axes(y))), -kInfinity);
  std::vector<int> index(grid.axes_size());
  for (const double value : grid.log_likelihood()) {
    double& cell = best[index[x] / x_step + (x == y ? 0 : index[y] / y_step * width)];
    cell = std::max(cell, value);
    AdvanceIndex(grid, index);
  }
  return Packed(best);
}

Json DescribeAxis(const v1::ScanAxis& axis, int best, const v1::ModelInfo& model) {
  const double step = axis.points() > 1 ? (axis.max() - axis.min()) / (axis.points() - 1) : 0;
  const auto per_cell = static_cast<double>(PointsPerCell(axis));
  Json described = {{"name", Clipped(axis.parameter())},
                    {"cells", CellCount(axis)},
                    {"first", axis.min() + step * (per_cell - 1) / 2},
                    {"step", step * per_cell},
                    {"best", ScanValue(axis, best)},
                    {"best_at_edge", best == 0 || best + 1 == axis.points()}};
  for (const v1::ParameterInfo& parameter : model.parameters()) {
    if (parameter.name() != axis.parameter()) continue;
    described["label"] = Clipped(parameter.label());
    if (parameter.has_truth()) described["truth"] = parameter.truth();
  }
  return described;
}

}  // namespace

absl::Status WriteScanFiles(const v1::ScanGrid& grid, const v1::ModelInfo& model,
                            const FileSink& sink) {
  RETURN_IF_ERROR(WriteScanCsv(grid, sink));
  const auto& values = grid.log_likelihood();
  const auto best = std::max_element(values.begin(), values.end());
  std::vector<int> best_index(grid.axes_size());
  for (auto value = values.begin(); value != best; ++value) AdvanceIndex(grid, best_index);

  Json content = {{"kind", "scan"},
                  {"axes", Json::array()},
                  {"points", values.size()},
                  {"best", values.empty() ? kNaN : *best}};
  std::vector<int> shown;
  for (int y = 0; y < grid.axes_size() && shown.size() < kMostScanAxes; ++y) {
    if (grid.axes(y).points() < 2) continue;
    shown.push_back(y);
    Json axis = DescribeAxis(grid.axes(y), best_index[y], model);
    for (const int x : shown) axis["profiles"].push_back(Profile(grid, x, y));
    content["axes"].push_back(std::move(axis));
  }
  return WritePage("scan.html", content, sink);
}

}  // namespace steelyard
