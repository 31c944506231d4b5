#include <algorithm>

#include "core/base/numbers.h"
#include "core/io/csv_writer.h"
#include "core/report/grid_page.h"
#include "core/report/report.h"

namespace steelyard {
namespace {

absl::Status WriteScanCsv(const v1::ScanGrid& grid, const FileSink& sink) {
  CsvWriter file("scan.csv", sink);
  for (const v1::ScanAxis& axis : grid.axes()) file.Text(axis.parameter());
  file.Text("log_likelihood");
  RETURN_IF_ERROR(file.EndRow());
  std::vector<int> index(grid.axes_size());
  for (const double value : grid.log_likelihood()) {
    for (int axis = 0; axis < grid.axes_size(); ++axis)
      file.Number(GridValue(grid.axes(axis), index[axis]));
    file.Number(value);
    RETURN_IF_ERROR(file.EndRow());
    AdvanceIndex(grid.axes(), index);
  }
  return file.Finish();
}

}  // namespace

absl::Status WriteScanFiles(const v1::ScanGrid& grid, const v1::ModelInfo& model,
                            std::string_view name, const FileSink& sink) {
  RETURN_IF_ERROR(WriteScanCsv(grid, sink));
  double best = -kInfinity;
  for (const double value : grid.log_likelihood()) best = std::max(best, value);
  std::vector<double> delta_chi2;
  for (const double value : grid.log_likelihood()) delta_chi2.push_back(2 * (best - value));
  const Json content = {{"kind", "scan"},
                        {"name", name},
                        {"axes", DescribeGrid(grid.axes(), delta_chi2, model)},
                        {"points", delta_chi2.size()},
                        {"best", best}};
  return WritePage("scan.html", content, sink);
}

}  // namespace steelyard
