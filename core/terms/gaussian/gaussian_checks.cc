// Whether a Gaussian term's whitened residuals are independent and standard normal.

#include <algorithm>

#include "core/terms/checks/density_factors.h"
#include "core/terms/checks/residuals.h"
#include "core/terms/gaussian/gaussian_term.h"

namespace steelyard {

absl::StatusOr<std::vector<size_t>> GaussianTerm::MeasuredColumns(std::span<const double>) const {
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId y, scope_.Bind(graph, "y", spec_.y(), &data_));
  return ColumnsUnder(graph, {{y}});
}

absl::StatusOr<std::vector<Finding>> GaussianTerm::Check(const CheckContext& context) const {
  ASSIGN_OR_RETURN(const std::vector<size_t> observed, MeasuredColumns(context.best));
  ASSIGN_OR_RETURN(std::vector<size_t> covariates, ColumnsRead(data_, /*with_mean=*/true));
  std::erase_if(covariates,
                [&](size_t column) { return std::ranges::count(observed, column) > 0; });
  const auto [size, pattern] = CheckResiduals(
      {.name = "the whitened residuals",
       .at =
           [&](std::span<const double> point) {
             return WhitenedResiduals(point, context.execution).value_or(std::vector<double>());
           },
       .rows = data_,
       .covariates = std::move(covariates)},
      context);
  return std::vector{size, pattern};
}

}  // namespace steelyard
