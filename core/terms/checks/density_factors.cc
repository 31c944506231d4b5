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
// Each call of a distribution's density as a factor of its own, by the node of its value.
using DensityCalls = std::map<NodeId, DensityFactor>;

// Goes through a formula and the definitions that it names.
class CallFinder {
 public:
  CallFinder(Binder& binder, const Scope& scope) : binder_(binder), scope_(scope) {}

  DensityCalls Find(const Formula& formula) && {
    Visit(formula, formula.root);
    return std::move(calls_);
  }

 private:
  void Visit(const Formula& formula, const Syntax& part) {
    if (part.kind == Syntax::Kind::kName) {
      const auto definition = scope_.definitions.find(part.text);
      if (definition != scope_.definitions.end() && visited_.insert(part.text).second)
        Visit(definition->second, definition->second.root);
    }
    // A call that cannot be bound alone, as inside an integral, is no factor.
    if (part.kind == Syntax::Kind::kCall) Record(formula, part).IgnoreError();
    for (const Syntax& child : part.children) Visit(formula, child);
  }

  absl::Status Record(const Formula& formula, const Syntax& call) {
    const auto known = std::ranges::find_if(Distributions(), [&](const Distribution& each) {
      return !each.log_cdf.empty() && call.text == Cat(each.name, "_lpdf");
    });
    if (known == Distributions().end()) return absl::OkStatus();
    const Syntax& signature = scope_.library->Find(call.text)->signature.root;
    ASSIGN_OR_RETURN(const auto parts, Binder::Match(formula, call, signature));
    if (std::ranges::count(parts, nullptr) > 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(const NodeId value, binder_.Bind(formula, call));
    ASSIGN_OR_RETURN(const NodeId x, binder_.Bind(formula, *parts[0]));
    Graph& graph = binder_.graph();
    if (!graph[value].varies_by_row()) return absl::OkStatus();

    BoundDistribution bound{.distribution = &*known};
    std::vector<NodeId> locations;
    for (size_t i = 1; i < parts.size(); ++i) {
      ASSIGN_OR_RETURN(bound.arguments.emplace_back(), binder_.Bind(formula, *parts[i]));
      const std::string& name = signature.children[i].text;
      if (!name.starts_with("sd") && name != "sigma" && name != "scale")
        locations.push_back(bound.arguments.back());
    }
    const NodeId ends = graph.Add(bound.Low(graph), bound.High(graph));
    DensityFactor factor{
        .x = x,
        .log_density = value,
        .log_cdf = bound.LogCdf(graph, x),
        .log_ccdf = bound.LogCcdf(graph, x),
        .text = parts[0]->kind == Syntax::Kind::kName ? Quoted(parts[0]->text) : call.text,
        .discrete = known->discrete,
        .moving_end = graph[ends].varies_by_point(),
        .locations = std::move(locations)};
    if (known->name == "normal")
      factor.score = graph.Divide(graph.Subtract(x, bound.arguments[0]), bound.arguments[1]);
    calls_.emplace(value, std::move(factor));
    return absl::OkStatus();
  }

  Binder& binder_;
  const Scope& scope_;
  std::set<std::string> visited_;
  DensityCalls calls_;
};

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
  constexpr double kRounding = 1e-9;
  std::vector<NodeId> stops;
  for (const auto& [value, call] : calls) stops.push_back(value);
  const std::vector<NodeId> needed = graph.Needs({{summand}}, stops);
  std::optional<DensityFactor> mixture;
  for (const NodeId id : needed) {
    const auto found = calls.find(id);
    if (found == calls.end()) continue;
    const DensityFactor& call = found->second;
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
      return replacement(calls.at(id));
    });
  };
  for (const double level : {0.0, -1.0}) {
    const NodeId constant = graph.Constant(level);
    const NodeId total =
        FixParameters(graph, with_calls_as([&](auto&) { return constant; }), point);
    const auto is_level = [&](double value) { return std::abs(value - level) < kRounding; };
    if (!std::ranges::all_of(EvaluateColumn(graph, total, rows), is_level)) return std::nullopt;
  }
  mixture->log_density = summand;
  mixture->log_cdf = with_calls_as([](const DensityFactor& call) { return call.log_cdf; });
  mixture->log_ccdf = with_calls_as([](const DensityFactor& call) { return call.log_ccdf; });
  mixture->score = std::nullopt;
  return mixture;
}

}  // namespace

NodeId FixParameters(Graph& graph, NodeId root, std::span<const double> point) {
  return Substitute(graph, root, [&](NodeId id) -> std::optional<NodeId> {
    if (graph[id].op != Op::kParameter) return std::nullopt;
    return graph.Constant(point[graph[id].index]);
  });
}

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
  ASSIGN_OR_RETURN(read.root, binder.Bind(parsed));
  const DensityCalls calls = CallFinder(binder, scope.scope).Find(parsed);
  for (const NodeId summand : SummandsOf(read.graph, read.root, calls)) {
    const std::optional<DensityFactor> factor =
        calls.contains(summand) ? calls.at(summand)
                                : MixtureOf(read.graph, summand, calls, rows.rows(), point);
    // The product of two densities of one x is not normalised.
    if (factor && std::ranges::count(read.factors, factor->x, &Factor::x) == 0) {
      read.factors.push_back(*factor);
    } else {
      read.others.push_back(summand);
    }
  }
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
