#include "core/model/priors/conditions.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/random/sobol.hpp>
#include <cmath>
#include <vector>

#include <map>
#include "core/base/random.h"
#include "core/formula/graph/substitute.h"
#include "core/formula/language/binder.h"
#include "core/model/key.h"

namespace steelyard {
namespace {

// Independent random shifts of one Sobol sequence, whose scatter gives the error.
constexpr size_t kSobolShifts = 8;
// Each starts with this many points, which double until the share is known to this error.
constexpr size_t kLeastSobolPoints = 1 << 12;
constexpr double kWantedShareError = 2e-4;
// Bounds the time, as points times the nodes that each evaluates.
constexpr size_t kMostShareWork = 40'000'000;
// A prior that is known less well than this is not normalised to any purpose.
constexpr double kMostShareError = 0.1;
constexpr size_t kMostConditioned = 1000;

bool IsCondition(const Node& node) {
  if (node.op == Op::kConstant) return node.value == 0 || node.value == 1;
  return (node.op >= Op::kLess && node.op <= Op::kOr) || node.op == Op::kIsFinite;
}

std::vector<size_t> ParametersRead(const Graph& graph, std::span<const NodeId> roots) {
  std::vector<size_t> indices;
  for (const NodeId id : graph.Needs(roots)) {
    if (graph[id].op == Op::kParameter) indices.push_back(graph[id].index);
  }
  return indices;
}

// `root` as a function of the unit cube. Nothing if it depends on too many parameters.
std::optional<NodeId> InUnitCube(Graph& graph, NodeId root, const Parameters& parameters) {
  std::map<size_t, NodeId> quantiles;
  for (std::vector<size_t> open = ParametersRead(graph, {&root, 1}); !open.empty();) {
    const size_t index = open.back();
    open.pop_back();
    if (quantiles.contains(index)) continue;
    if (quantiles.size() == kMostConditioned) return std::nullopt;
    const NodeId quantile = quantiles[index] = parameters.QuantileOf(index, graph);
    std::ranges::copy(ParametersRead(graph, {&quantile, 1}), std::back_inserter(open));
  }
  const auto with_quantiles = [&](NodeId node, size_t end) {
    return Substitute(graph, node, [&](NodeId id) -> std::optional<NodeId> {
      if (graph[id].op != Op::kParameter || graph[id].index >= end) return std::nullopt;
      return quantiles.at(graph[id].index);
    });
  };
  for (auto& [index, quantile] : quantiles) quantile = with_quantiles(quantile, index);
  return with_quantiles(root, parameters.size());
}

// `hold` is a function of a unit cube of this size.
void MeasureShare(const Graph& graph, NodeId hold, size_t size,
                  Parameters::Conditions& conditions) {
  const std::vector<size_t> read = ParametersRead(graph, {&hold, 1});
  const size_t most_points = kMostShareWork / kSobolShifts / graph.Needs({&hold, 1}).size();
  const ScalarFunction function(graph, {&hold, 1});
  boost::random::sobol sobol(std::max<size_t>(read.size(), 1));
  Random random(0, Purpose::kPriorVolume);
  std::vector<uint64_t> shifts(kSobolShifts * read.size()), digits(read.size());
  for (uint64_t& shift : shifts) shift = random.Bits();

  std::array<double, kSobolShifts> kept{};
  std::vector<double> cube(size);
  // Boost leaves out the sequence's first point, the origin, with which `digits` begins.
  for (size_t count = 1;; ++count) {
    for (size_t s = 0; s < kSobolShifts; ++s) {
      for (size_t k = 0; k < read.size(); ++k) {
        cube[read[k]] = (((digits[k] ^ shifts[s * read.size() + k]) >> 12) + 0.5) * 0x1p-52;
      }
      kept[s] += function.Evaluate(cube, 1, {}) == 1 ? 1 : 0;
    }
    for (uint64_t& digit : digits) digit = sobol();
    if (count < kLeastSobolPoints || !std::has_single_bit(count)) continue;
    double mean = 0, squares = 0;
    for (const double own : kept) mean += own / kSobolShifts;
    for (const double own : kept) squares += (own - mean) * (own - mean);
    conditions.log_share = std::log(mean / count);
    conditions.error = std::sqrt(squares / (kSobolShifts * (kSobolShifts - 1))) / mean;
    if (conditions.error < kWantedShareError || 2 * count > most_points) return;
  }
}

}  // namespace

absl::StatusOr<std::optional<Parameters::Conditions>> ReadConditions(const v1::ModelSpec& spec,
                                                                     const Scope& scope,
                                                                     const Parameters& parameters) {
  if (spec.require().empty()) return std::nullopt;
  const Key key = Key(spec.source()) / "require";
  std::vector<double> medians(parameters.size(), 0.5);
  parameters.FromUnitCube(medians, medians);
  Graph graph;
  NodeId hold = Graph::kOne;
  for (int i = 0; i < spec.require_size(); ++i) {
    ASSIGN_OR_RETURN(const Formula formula, key[i].Parse(spec.require(i)));
    ASSIGN_OR_RETURN(const NodeId condition, Binder(graph, scope).Bind(formula));
    if (!IsCondition(graph[condition])) {
      return formula.Error(formula.root, "this must be a comparison, as in `a + b < 0`");
    }
    if (condition == Graph::kZero) {
      return formula.Error(formula.root, "this fails at the fixed values of its parameters");
    }
    hold = Expand(graph, "before and this", {{"before", hold}, {"this", condition}});
  }
  if (hold == Graph::kOne) return std::nullopt;
  Parameters::Conditions conditions{.hold = ScalarFunction(graph, {&hold, 1})};
  const std::vector<size_t> read = ParametersRead(graph, {&hold, 1});
  if (std::ranges::any_of(read, [&](size_t i) { return std::isnan(medians[i]); }))
    return conditions;

  const std::optional<NodeId> of_cube = InUnitCube(graph, hold, parameters);
  if (!of_cube) {
    return OverLimit(key.place(), ": the conditions may depend on at most ", kMostConditioned,
                     " parameters");
  }
  MeasureShare(graph, *of_cube, parameters.size(), conditions);
  if (!(conditions.error < kMostShareError)) {
    return key.Error(
        "the conditions keep nothing of the prior, or too little to measure. Check that they agree "
        "with each other and with the priors, and narrow the priors to what they allow");
  }
  return conditions;
}

}  // namespace steelyard
