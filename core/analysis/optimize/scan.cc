#include "core/analysis/optimize/scan.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "core/base/numbers.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

absl::StatusOr<size_t> IndexOfParameter(std::span<const std::string> names,
                                        const std::string& name) {
  const size_t index = std::ranges::find(names, name) - names.begin();
  if (index < names.size()) return index;
  return BadInput("the model has no free parameter ", Quoted(name), Suggestion(name, names));
}

absl::Status CheckScanAxis(const v1::ScanAxis& axis) {
  if (!std::isfinite(axis.max() - axis.min())) return BadInput("its ends must be finite");
  if (axis.points() < 1) return BadInput("it needs at least 1 point, not ", axis.points());
  if (axis.points() == 1 ? axis.min() != axis.max() : axis.min() >= axis.max()) {
    return BadInput("it must rise from its first end to its second in at least 2 points, not go ",
                    "from ", axis.min(), " to ", axis.max(), " in ", axis.points());
  }
  return absl::OkStatus();
}

struct ScanLayout {
  // The values of the parameters that are not scanned.
  std::vector<double> point = {};
  // For each axis, its parameter.
  std::vector<size_t> scanned = {};
  size_t size = 1;
};

// An axis overrides a value in `at`, so that a whole best fit can be passed there.
absl::StatusOr<ScanLayout> LayOutGrid(const Model& model, const v1::ScanOptions& options) {
  if (options.axes().empty()) return BadInput("a scan needs an axis, such as om=0.1:0.5:30");
  std::vector<std::string> names;
  for (const v1::ParameterInfo& info : model.info().parameters()) names.push_back(info.name());
  ScanLayout grid{.point = std::vector<double>(names.size(), kNaN)};
  for (const auto& [name, value] : options.at()) {
    ASSIGN_OR_RETURN(const size_t index, IndexOfParameter(names, name));
    if (!std::isfinite(value)) return BadInput("the value of ", Quoted(name), " is not finite");
    grid.point[index] = value;
  }
  for (const v1::ScanAxis& axis : options.axes()) {
    ASSIGN_OR_RETURN(const size_t index, IndexOfParameter(names, axis.parameter()));
    const std::string place = Cat("the axis of ", Quoted(axis.parameter()));
    if (std::ranges::count(grid.scanned, index) > 0) return BadInput(place, " is given twice");
    RETURN_IF_ERROR(At(place, CheckScanAxis(axis)));
    grid.scanned.push_back(index);
    grid.point[index] = axis.min();
    grid.size *= axis.points();
    if (grid.size > kMaxScanPoints) {
      return OverLimit("a scan may have at most ", kMaxScanPoints, " points: use a coarser grid");
    }
  }
  const size_t missing =
      std::ranges::find_if(grid.point, [](double x) { return std::isnan(x); }) - grid.point.begin();
  if (missing < names.size()) {
    return BadInput(Quoted(names[missing]), " is neither scanned nor given a value with `at`");
  }
  return grid;
}

}  // namespace

absl::StatusOr<v1::ScanGrid> Scan(const Model& model, const v1::ScanOptions& options,
                                  const Execution& execution) {
  ASSIGN_OR_RETURN(const ScanLayout grid, LayOutGrid(model, options));
  v1::ScanGrid result;
  *result.mutable_axes() = options.axes();
  result.mutable_log_likelihood()->Resize(grid.size, 0);
  double* values = result.mutable_log_likelihood()->mutable_data();
  execution.For(grid.size, [&](size_t cell) {
    std::vector<double> point = grid.point;
    size_t rest = cell;
    for (int k = options.axes_size() - 1; k >= 0; --k) {
      const v1::ScanAxis& axis = options.axes(k);
      const double share =
          static_cast<double>(rest % axis.points()) / std::max(1, axis.points() - 1);
      point[grid.scanned[k]] = std::lerp(axis.min(), axis.max(), share);
      rest /= axis.points();
    }
    values[cell] = model.LogLikelihood(point, {}, execution);
  });
  RETURN_IF_ERROR(execution.status());
  return result;
}

}  // namespace steelyard
