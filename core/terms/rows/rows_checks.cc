#include "core/terms/rows/rows_checks.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/base/thinning.h"
#include "core/terms/checks/density_factors.h"
#include "core/terms/checks/residuals.h"
#include "core/terms/checks/statistics.h"

namespace steelyard {
namespace {

// A CDF can cost a thousand times as much as a density. This many rows show any misfit that
// matters.
constexpr size_t kMostTransformed = 20'000;

// Where x holds parameters, nothing tells the observed columns from those that explain them.
std::vector<size_t> CovariatesOf(const Graph& graph, const DensityFactors::Factor& factor) {
  if (graph[factor.x].varies_by_point()) return {};
  const std::vector<size_t> observed = ColumnsUnder(graph, {{factor.x}});
  std::vector<size_t> covariates = ColumnsUnder(graph, factor.locations);
  std::erase_if(covariates,
                [&](size_t column) { return std::ranges::count(observed, column) > 0; });
  return covariates;
}

// What holds no parameter, such as a Jacobian, changes nothing. The rest may be a truncation.
bool IsOfKnownFactors(const DensityFactors& read) {
  const auto matters = [&](NodeId summand) { return read.graph[summand].varies_by_point(); };
  return !read.factors.empty() && std::ranges::none_of(read.others, matters);
}

KeptRows SampleToTransform(const KeptRows& data) {
  KeptRows sample{data.name, data.table, SpreadEvenly(data.indices.size(), kMostTransformed)};
  for (uint32_t& row : sample.indices) row = data.indices[row];
  return sample;
}

}  // namespace

absl::StatusOr<std::vector<Finding>> CheckRows(const TermScope& scope,
                                               const std::string& log_density, const KeptRows& data,
                                               const CheckContext& context) {
  ASSIGN_OR_RETURN(const DensityFactors read,
                   DensityFactors::Read(scope, "log_density", log_density, data, context.best));
  if (!IsOfKnownFactors(read)) {
    return std::vector{Finding::NotChecked(
        kMisfit,
        "log_density is not a sum of known distributions of columns, or mixtures of them")};
  }

  const KeptRows sample = SampleToTransform(data);
  std::vector<Finding> sizes;
  std::vector<Finding> patterns;
  for (const DensityFactors::Factor& factor : read.factors) {
    const KeptRows& rows = factor.score ? data : sample;
    const ResidualSource residuals{
        .name = Cat(factor.score ? "the residuals of " : "the normal scores of ", factor.text),
        .at =
            [&](std::span<const double> point) { return read.Scores(factor, rows.rows(), point); },
        .rows = rows,
        .covariates = CovariatesOf(read.graph, factor)};
    auto [size, pattern] = CheckResiduals(residuals, context);
    if (size.checked && (read.factors.size() > 1 || !factor.score))
      size.detail += Cat(", from ", residuals.name);
    if (size.checked && rows.indices.size() < data.indices.size())
      size.detail += Cat(" in ", rows.indices.size(), " of the rows");
    sizes.push_back(std::move(size));
    patterns.push_back(std::move(pattern));
  }
  return std::vector{Gravest(std::move(sizes)), Gravest(std::move(patterns))};
}

absl::StatusOr<std::vector<size_t>> MeasuredColumnsOfRows(const TermScope& scope,
                                                          const std::string& log_density,
                                                          const KeptRows& data,
                                                          std::span<const double> point) {
  ASSIGN_OR_RETURN(const DensityFactors read,
                   DensityFactors::Read(scope, "log_density", log_density, data, point));
  std::vector<NodeId> measured;
  measured.reserve(read.factors.size());
  for (const DensityFactors::Factor& factor : read.factors) measured.push_back(factor.x);
  return IsOfKnownFactors(read) ? ColumnsUnder(read.graph, measured) : std::vector<size_t>();
}

absl::StatusOr<Figure> DrawRows(const TermScope& scope, const std::string& log_density,
                                const KeptRows& data, std::span<const double> point) {
  constexpr size_t kMostDrawn = 3;
  ASSIGN_OR_RETURN(const DensityFactors read,
                   DensityFactors::Read(scope, "log_density", log_density, data, point));
  Figure figure;
  for (const DensityFactors::Factor& factor : read.factors) {
    if (!IsOfKnownFactors(read) || figure.residuals.size() == kMostDrawn) break;
    const KeptRows rows = factor.score ? data : SampleToTransform(data);
    const auto values_of = [&](NodeId node) {
      Graph graph = read.graph;
      const NodeId fixed = FixParameters(graph, node, point);
      return EvaluateColumn(graph, fixed, rows.rows());
    };
    std::vector<size_t> columns = ColumnsUnder(read.graph, {{factor.log_density}});
    if (!read.graph[factor.x].varies_by_point()) {
      for (const size_t observed : ColumnsUnder(read.graph, {{factor.x}}))
        std::erase(columns, observed);
    }
    Residuals& drawn = figure.residuals.emplace_back(
        Residuals{Cat("normal score of ", factor.text), read.Scores(factor, rows.rows(), point),
                  std::vector(rows.indices.size(), 0.0), std::vector(rows.indices.size(), 1.0),
                  SelectCells(*rows.table, columns, rows.indices)});
    if (!factor.score || factor.locations.size() != 1) continue;
    // A normal's density and score give its sd, even where the residual is zero.
    const std::vector<double> log_densities = values_of(factor.log_density);
    for (size_t i = 0; i < drawn.sd.size(); ++i) {
      drawn.sd[i] = std::exp(-log_densities[i] - std::pow(drawn.observed[i], 2) / 2) /
                    std::sqrt(2 * std::numbers::pi);
    }
    drawn.label = factor.text;
    drawn.observed = values_of(factor.x);
    drawn.expected = values_of(factor.locations.front());
  }
  return figure;
}

}  // namespace steelyard
