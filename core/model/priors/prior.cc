#include "core/model/priors/prior.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "core/base/text.h"
#include "core/formula/graph/members.h"
#include "core/formula/graph/substitute.h"
#include "core/model/priors/truncation.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {
namespace {

// Whether the node is, in each row, one parameter as it stands, or a number.
bool IsPlain(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.varies_by_point() || node.op == Op::kParameter || node.op == Op::kMember) return true;
  return (node.op == Op::kLookup || node.op == Op::kIf) &&
         !graph[node.arguments[0]].varies_by_point() &&
         std::ranges::all_of(std::span(node.arguments).subspan(1), [&](NodeId choice) {
           return graph[choice].op != Op::kIf && IsPlain(graph, choice);
         });
}

class PriorMaker {
 public:
  PriorMaker(const v1::ParameterSpec& spec, const Key& key, BoundDistribution distribution,
             absl::FunctionRef<std::string(size_t)> name_of, ParameterBlock& block, Bounds& bounds)
      : spec_(spec),
        key_(key),
        distribution_(std::move(distribution)),
        name_of_(name_of),
        block_(block),
        graph_(block.graph),
        bounds_(bounds),
        rows_(block.size) {
    std::iota(rows_.begin(), rows_.end(), 0);
  }

  absl::Status Run(const Formula& formula) {
    const Distribution& kind = *distribution_.distribution;
    if (kind.discrete) return formula.Error(formula.root, "a prior must be continuous");
    const bool flat = kind.quantile.empty();
    if (const std::optional<std::string> whose = flat ? std::nullopt : FindNonsense()) {
      return formula.Error(formula.root, Cat("these arguments make no sense", *whose,
                                             ": they must be finite, with ", kind.valid));
    }
    RETURN_IF_ERROR(AppendBounds());
    if (flat) BoundFlat();
    RETURN_IF_ERROR(Truncate());
    if (spec_.periodic() && !IsFixedUniform()) {
      return (key_ / "periodic")
          .Error("needs a uniform prior between two fixed ends, as in uniform(0, 2 * pi)");
    }
    block_.periodic = spec_.periodic();
    DropUnusedNodes();
    return absl::OkStatus();
  }

 private:
  // For each member. The node may not depend on a parameter.
  std::vector<double> ValuesOf(NodeId node) const {
    if (const std::optional<double> value = graph_.AsConstant(node))
      return std::vector(block_.size, *value);
    return EvaluateColumn(graph_, node, {&block_.members, rows_});
  }

  // Names the member, if the fault is not that of all alike.
  std::string Whose(size_t member) const {
    return block_.members.columns.size() > 1 ? Cat(" for ", name_of_(member)) : "";
  }

  // Whose(the first member for which the node has a bad value), unless parameters move the node.
  std::optional<std::string> FindBad(NodeId node, bool (*is_bad)(double)) const {
    if (graph_[node].varies_by_point()) return std::nullopt;
    const std::vector<double> values = ValuesOf(node);
    const auto bad = std::ranges::find_if(values, is_bad);
    return bad == values.end() ? std::nullopt : std::optional(Whose(bad - values.begin()));
  }

  std::optional<std::string> FindNonsense() {
    const NodeId median = distribution_.Quantile(graph_, graph_.Constant(0.5));
    const auto is_nan = [](double x) -> bool { return std::isnan(x); };
    auto whose = FindBad(distribution_.Valid(graph_), [](double x) { return x == 0; });
    if (!whose) whose = FindBad(median, [](double x) { return !std::isfinite(x); });
    if (!whose) whose = FindBad(distribution_.LogDensity(graph_, median), is_nan);
    for (const NodeId argument : distribution_.arguments) {
      if (!whose) whose = FindBad(argument, is_nan);
    }
    return whose;
  }

  // An end that moves with another parameter can go as far as that can.
  std::vector<double> Reach(NodeId end, std::span<const double> of_earlier, double unknown) {
    return ValuesOf(IsPlain(graph_, end) ? FixParameters(graph_, end, of_earlier)
                                         : graph_.Constant(unknown));
  }

  absl::Status AppendBounds() {
    const std::vector<double> lows = Reach(distribution_.Low(graph_), bounds_.mins(), -kInfinity);
    const std::vector<double> highs = Reach(distribution_.High(graph_), bounds_.maxes(), kInfinity);
    for (size_t i = 0; i < block_.size; ++i) {
      const double min = spec_.has_min() ? std::max(spec_.min(), lows[i]) : lows[i];
      const double max = spec_.has_max() ? std::min(spec_.max(), highs[i]) : highs[i];
      if (!(min < max))
        return key_.Error("nothing is left of the prior between ", min, " and ", max, Whose(i));
      if (min > lows[i]) cut_below_ = min;
      if (max < highs[i]) cut_above_ = max;
      bounds_.Append(min, max);
    }
    return absl::OkStatus();
  }

  // Between two bounds, a flat prior is a uniform one.
  void BoundFlat() {
    const double min = std::exchange(cut_below_, -kInfinity);
    const double max = std::exchange(cut_above_, kInfinity);
    block_.proper = std::isfinite(max - min);
    if (!block_.proper) return;
    distribution_ = {&*std::ranges::find(Distributions(), "uniform", &Distribution::name),
                     {graph_.Constant(min), graph_.Constant(max)}};
  }

  absl::Status Truncate() {
    const NodeId own = MemberAt(graph_, graph_.Leaf(Op::kColumn, 0), block_.first, block_.size);
    block_.log_density = distribution_.LogDensity(graph_, own);
    block_.quantile = graph_.Constant(kNaN);
    if (!block_.proper) return absl::OkStatus();
    const Truncation truncation(graph_, distribution_, cut_below_, cut_above_);
    const NodeId log_mass = truncation.LogMass();
    if (const auto whose = FindBad(log_mass, [](double x) { return !std::isfinite(x); })) {
      return key_.Error("the prior has no weight between ",
                        std::ranges::min(bounds_.mins().last(block_.size)), " and ",
                        std::ranges::max(bounds_.maxes().last(block_.size)), *whose);
    }
    block_.log_density = graph_.Subtract(block_.log_density, log_mass);
    block_.quantile = truncation.Quantile(own);
    return absl::OkStatus();
  }

  bool IsFixedUniform() const {
    return distribution_.distribution->name == "uniform" &&
           std::ranges::all_of(distribution_.arguments,
                               [&](NodeId end) { return graph_.AsConstant(end).has_value(); });
  }

  void DropUnusedNodes() {
    Graph kept;
    for (NodeId* root : {&block_.log_density, &block_.quantile})
      *root = CopyInto(kept, graph_, *root, [](NodeId) { return std::nullopt; });
    graph_ = std::move(kept);
  }

  const v1::ParameterSpec& spec_;
  const Key& key_;
  BoundDistribution distribution_;
  absl::FunctionRef<std::string(size_t)> name_of_;
  ParameterBlock& block_;
  Graph& graph_;
  Bounds& bounds_;
  std::vector<uint32_t> rows_;
  // Infinite unless some member's range is narrower than its distribution.
  double cut_below_ = -kInfinity;
  double cut_above_ = kInfinity;
};

}  // namespace

absl::Status SetPrior(const v1::ParameterSpec& spec, const Key& key, const Formula& formula,
                      BoundDistribution distribution,
                      absl::FunctionRef<std::string(size_t)> name_of, ParameterBlock& block,
                      Bounds& bounds) {
  return PriorMaker(spec, key, std::move(distribution), name_of, block, bounds).Run(formula);
}

}  // namespace steelyard
