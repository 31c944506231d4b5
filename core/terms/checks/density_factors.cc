#include "core/terms/checks/density_factors.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "core/base/random.h"
#include "core/base/text.h"
#include "core/formula/graph/substitute.h"
#include "core/simd/special.h"

namespace steelyard {
namespace {

using DensityFactor = DensityFactors::Factor;
// The factors of each call of a density, by the node of its value. Only multi_normal_lpdf has more
// than one, and its first is a marginal density.
using DensityCalls = std::map<NodeId, std::vector<DensityFactor>>;

// Of a normalised weight, or of the logarithm of one.
constexpr double kNormalisedWithin = 1e-9;

// The distribution that `call` is a function of, if its name ends in `suffix`.
std::optional<BoundDistribution> DistributionOf(const BoundCall& call, std::string_view suffix) {
  for (const Distribution& known : Distributions()) {
    if (!known.log_cdf.empty() && call.function == Cat(known.name, suffix))
      return BoundDistribution{&known, {call.arguments.begin() + 1, call.arguments.end()}};
  }
  return std::nullopt;
}

DensityFactor FactorOf(Graph& graph, const BoundCall& call, const BoundDistribution& bound) {
  const NodeId x = call.arguments[0];
  const NodeId ends = graph.Add(bound.Low(graph), bound.High(graph));
  DensityFactor factor{
      .x = x,
      .log_density = call.value,
      .log_cdf = bound.LogCdf(graph, x),
      .log_ccdf = bound.LogCcdf(graph, x),
      .text = call.subject.empty() ? Cat("the argument of ", call.function) : Quoted(call.subject),
      .discrete = bound.distribution->discrete,
      .moving_end = graph[ends].varies_by_point()};
  const std::vector<Syntax>& names = Library::Standard().Find(call.function)->arguments();
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    const std::string& name = names[i].text;
    if (!name.starts_with("sd") && name != "sigma" && name != "scale")
      factor.locations.push_back(call.arguments[i]);
  }
  if (bound.distribution->name == "normal")
    factor.score = graph.Divide(graph.Subtract(x, bound.arguments[0]), bound.arguments[1]);
  return factor;
}

DensityCalls FactorsOfCalls(Graph& graph, std::span<const BoundCall> calls) {
  DensityCalls factors;
  for (const BoundCall& call : calls) {
    if (!graph[call.value].varies_by_row() || factors.contains(call.value)) continue;
    if (const auto bound = DistributionOf(call, "_lpdf"))
      factors[call.value] = {FactorOf(graph, call, *bound)};
    const size_t size = call.function == "multi_normal_lpdf" ? call.arguments.size() / 2 : 0;
    for (size_t i = 0; i < size; ++i) {
      const NodeId sd = graph.Apply(Op::kSqrt, {call.arguments[size + i]});
      const BoundCall normal{"normal_lpdf", {call.arguments[i], Graph::kZero, sd}, call.value};
      const BoundDistribution bound{
          &*std::ranges::find(Distributions(), std::string_view("normal"), &Distribution::name),
          {Graph::kZero, sd}};
      factors[call.value].push_back(FactorOf(graph, normal, bound));
      factors[call.value].back().text = Cat("value ", i + 1, " of multi_normal_lpdf");
    }
  }
  return factors;
}

bool IsEverywhere(Graph& graph, NodeId node, double level, const Rows& rows,
                  std::span<const double> point) {
  const NodeId fixed = FixParameters(graph, node, point);
  return std::ranges::all_of(EvaluateColumn(graph, fixed, rows), [&](double value) {
    return std::abs(value - level) < kNormalisedWithin;
  });
}

// If `summand` normalises the factor between limits that it gives to the CDF of the same
// distribution, takes it into the factor.
bool Truncate(Graph& graph, DensityFactor& factor, NodeId summand, std::span<const BoundCall> calls,
              const Rows& rows, std::span<const double> point) {
  const auto own = std::ranges::find(calls, factor.log_density, &BoundCall::value);
  const auto bound = own == calls.end() ? std::nullopt : DistributionOf(*own, "_lpdf");
  if (!bound) return false;
  // The logs of the probabilities below and above a value.
  using Tails = std::pair<NodeId, NodeId>;
  const NodeId never = graph.Constant(-kInfinity);
  std::vector<Tails> limits = {{never, Graph::kZero}, {Graph::kZero, never}};
  const std::vector<NodeId> needed = graph.Needs({{summand}});
  for (const BoundCall& call : calls) {
    for (const std::string_view suffix : {"_lcdf", "_lccdf"}) {
      const auto other = DistributionOf(call, suffix);
      if (other && other->distribution == bound->distribution &&
          other->arguments == bound->arguments && std::ranges::binary_search(needed, call.value))
        limits.emplace_back(bound->LogCdf(graph, call.arguments[0]),
                            bound->LogCcdf(graph, call.arguments[0]));
    }
  }
  // At most two limits are needed, and one may be named twice.
  constexpr size_t kMostLimits = 6;
  if (limits.size() == 2 || limits.size() > kMostLimits) return false;
  const auto share = [&](Tails low, Tails high) {
    return Expand(graph, "log(max(if(a < b, exp(c) - exp(a), exp(b) - exp(d)), 0)) + summand",
                  {{"a", low.first},
                   {"b", low.second},
                   {"c", high.first},
                   {"d", high.second},
                   {"summand", summand}});
  };
  for (const Tails& low : limits) {
    for (const Tails& high : limits) {
      if (low == high || !IsEverywhere(graph, share(low, high), 0, rows, point)) continue;
      const Tails at_x = {factor.log_cdf, factor.log_ccdf};
      factor.log_density = graph.Add(factor.log_density, summand);
      factor.log_cdf = share(low, at_x);
      factor.log_ccdf = share(at_x, high);
      factor.score = std::nullopt;
      // Rounded data can lie right on a limit.
      factor.moving_end = true;
      return true;
    }
  }
  return false;
}

std::vector<NodeId> SummandsOf(Graph& graph, NodeId root, const DensityCalls& calls) {
  // Definitions that each use the last one twice would otherwise take exponential time.
  constexpr size_t kMostSummands = 100;
  std::vector<NodeId> summands = {root};
  for (size_t i = 0; i < summands.size() && summands.size() < kMostSummands;) {
    const Node node = graph[summands[i]];
    if (calls.contains(summands[i]) || (node.op != Op::kAdd && node.op != Op::kSubtract)) {
      ++i;
      continue;
    }
    summands[i] = node.arguments[0];
    summands.push_back(node.op == Op::kAdd ? node.arguments[1]
                                           : graph.Apply(Op::kNegate, {node.arguments[1]}));
  }
  return summands;
}

// If a summand is linear in densities of one x, with weights that add up to 1, then putting their
// CDFs in their places gives its own.
std::optional<DensityFactor> MixtureOf(Graph& graph, NodeId summand, const DensityCalls& calls,
                                       const Rows& rows, std::span<const double> point) {
  std::vector<NodeId> stops;
  for (const auto& [value, call] : calls) stops.push_back(value);
  const std::vector<NodeId> needed = graph.Needs({{summand}}, stops);
  std::optional<DensityFactor> mixture;
  for (const NodeId id : needed) {
    const auto found = calls.find(id);
    if (found == calls.end()) continue;
    const DensityFactor& call = found->second.front();
    if (!mixture) mixture = call;
    if (call.x != mixture->x || call.discrete != mixture->discrete) return std::nullopt;
    mixture->moving_end = mixture->moving_end || call.moving_end;
    mixture->locations.insert(mixture->locations.end(), call.locations.begin(),
                              call.locations.end());
  }
  const auto is_needed = [&](NodeId id) { return std::ranges::binary_search(needed, id); };
  if (!mixture || std::ranges::any_of(ColumnsOf(graph, {{mixture->x}}), is_needed))
    return std::nullopt;

  const auto with_calls_as = [&](auto replacement) {
    return Substitute(graph, summand, [&](NodeId id) -> std::optional<NodeId> {
      if (!calls.contains(id)) return std::nullopt;
      return replacement(calls.at(id).front());
    });
  };
  // Weights that are plain numbers may add up to anything.
  const NodeId total = with_calls_as([](auto&) { return Graph::kZero; });
  const NodeId offset = graph.AsConstant(total) ? total : Graph::kZero;
  const auto normalised = [&](auto replacement) {
    return graph.Subtract(with_calls_as(replacement), offset);
  };
  for (const double level : {0.0, -1.0}) {
    const NodeId constant = graph.Constant(level);
    if (!IsEverywhere(graph, normalised([&](auto&) { return constant; }), level, rows, point))
      return std::nullopt;
  }
  mixture->log_density = graph.Subtract(summand, offset);
  mixture->log_cdf = normalised([](const DensityFactor& call) { return call.log_cdf; });
  mixture->log_ccdf = normalised([](const DensityFactor& call) { return call.log_ccdf; });
  mixture->score = std::nullopt;
  return mixture;
}

}  // namespace

std::vector<size_t> ColumnsUnder(const Graph& graph, std::span<const NodeId> roots) {
  std::set<size_t> columns;
  for (const NodeId leaf : ColumnsOf(graph, roots)) columns.insert(graph[leaf].index);
  return {columns.begin(), columns.end()};
}

absl::StatusOr<DensityFactors> DensityFactors::Read(const TermScope& scope, std::string_view field,
                                                    const std::string& formula,
                                                    const KeptRows& rows,
                                                    std::span<const double> point) {
  DensityFactors read;
  ASSIGN_OR_RETURN(const Formula parsed, (scope.key / field).Parse(formula));
  Binder binder = rows.MakeBinder(read.graph, scope.scope);
  std::vector<BoundCall> recorded;
  binder.RecordCalls(recorded);
  ASSIGN_OR_RETURN(read.root, binder.Bind(parsed));
  const DensityCalls calls = FactorsOfCalls(read.graph, recorded);
  for (const NodeId summand : SummandsOf(read.graph, read.root, calls)) {
    std::vector<Factor> own;
    if (calls.contains(summand)) {
      own = calls.at(summand);
    } else if (auto mixture = MixtureOf(read.graph, summand, calls, rows.rows(), point)) {
      own = {*std::move(mixture)};
    }
    // The product of two densities of one x is not normalised.
    if (own.empty() || std::ranges::count(read.factors, own[0].x, &Factor::x) > 0) {
      read.others.push_back(summand);
    } else {
      read.factors.insert(read.factors.end(), own.begin(), own.end());
    }
  }
  std::erase_if(read.others, [&](NodeId summand) {
    return std::ranges::any_of(read.factors, [&](Factor& factor) {
      return Truncate(read.graph, factor, summand, recorded, rows.rows(), point);
    });
  });
  return read;
}

std::vector<double> DensityFactors::Scores(const Factor& factor, const Rows& rows,
                                           std::span<const double> point) const {
  Graph fixed = graph;
  const auto evaluate = [&](NodeId node) {
    const NodeId at_point = FixParameters(fixed, node, point);
    return EvaluateColumn(fixed, at_point, rows);
  };
  if (factor.score) return evaluate(*factor.score);

  // A fit puts an end of the support right beside the outermost row, which is no outlier for that.
  const double least = factor.moving_end ? 0.5 / rows.size() : std::numeric_limits<double>::min();
  std::vector<double> values = evaluate(factor.log_cdf);
  const std::vector<double> log_above = evaluate(factor.log_ccdf);
  const std::vector<double> log_steps =
      factor.discrete ? evaluate(factor.log_density) : std::vector<double>();
  Random random(0, Purpose::kAudit, factor.x);
  for (size_t i = 0; i < values.size(); ++i) {
    const double step = factor.discrete ? random.Uniform() * std::exp(log_steps[i]) : 0;
    const double below = std::exp(values[i]) - step;
    const double above = std::exp(log_above[i]) + step;
    values[i] = special::NormalQuantile(std::max(std::min(below, above), least));
    if (above < below) values[i] = -values[i];
  }
  return values;
}

}  // namespace steelyard
