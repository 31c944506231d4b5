#include "core/model/priors/priors.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/formula/graph/substitute.h"
#include "core/model/conditions.h"
#include "core/model/levels.h"
#include "core/model/priors/truncation.h"
#include "core/model/scopes.h"

namespace steelyard {
namespace {

// A prior with its truncation, as nodes of one graph.
class Prior {
 public:
  static absl::StatusOr<Prior> Read(const v1::ParameterSpec& spec, const Key& key,
                                    const Scope& scope, std::span<const Parameters::Range> earlier,
                                    Graph& graph) {
    if (!spec.has_prior()) return key.Error("needs a prior or a fixed value");
    ASSIGN_OR_RETURN(const Formula formula, (key / "prior").Parse(spec.prior()));
    ASSIGN_OR_RETURN(BoundDistribution distribution,
                     Binder(graph, scope).BindDistribution(formula));
    if (distribution.distribution->discrete)
      return formula.Error(formula.root, "a prior must be continuous");
    Prior prior(graph, std::move(distribution));
    const bool flat = prior.distribution_.distribution->quantile.empty();
    if (!flat && !prior.MakesSense()) {
      return formula.Error(formula.root,
                           Cat("these arguments make no sense: they must be finite, with ",
                               prior.distribution_.distribution->valid));
    }
    RETURN_IF_ERROR(prior.Truncate(spec, key, earlier, flat));
    if (spec.periodic() && !prior.IsFixedUniform()) {
      return (key / "periodic")
          .Error("needs a uniform prior between two fixed ends, as in uniform(0, 2 * pi)");
    }
    prior.range_.periodic = spec.periodic();
    return prior;
  }

  const Parameters::Range& range() const { return range_; }

  NodeId LogDensity(NodeId x) const {
    return graph_.Subtract(distribution_.LogDensity(graph_, x), log_mass_);
  }

  // As a function of the unit cube alone, given the quantiles of the earlier parameters.
  NodeId Quantile(NodeId u, std::span<const NodeId> earlier) const {
    if (!range_.proper) return graph_.Constant(kNaN);
    BoundDistribution in_cube = distribution_;
    for (NodeId& argument : in_cube.arguments) {
      argument = Substitute(graph_, argument, [&](NodeId id) {
        return graph_[id].op == Op::kParameter ? std::optional(earlier[graph_[id].index])
                                               : std::nullopt;
      });
    }
    return Truncation(graph_, in_cube, cut_below_, cut_above_).Quantile(u);
  }

 private:
  Prior(Graph& graph, BoundDistribution distribution)
      : graph_(graph), distribution_(std::move(distribution)) {}

  bool IsFixedUniform() const {
    return distribution_.distribution->name == "uniform" &&
           std::ranges::all_of(distribution_.arguments,
                               [&](NodeId end) { return graph_.AsConstant(end).has_value(); });
  }

  // As far as the fixed arguments can tell.
  bool MakesSense() const {
    const NodeId median = distribution_.Quantile(graph_, graph_.Constant(0.5));
    return graph_.AsConstant(distribution_.Valid(graph_)) != 0 &&
           std::isfinite(graph_.AsConstant(median).value_or(0)) &&
           !std::isnan(graph_.AsConstant(distribution_.LogDensity(graph_, median)).value_or(0));
  }

  absl::Status Truncate(const v1::ParameterSpec& spec, const Key& key,
                        std::span<const Parameters::Range> earlier, bool flat) {
    // An end that moves with another parameter can go as far as that can.
    const auto reach = [&](NodeId end, double Parameters::Range::* side, double unknown) {
      return graph_[end].op == Op::kParameter ? earlier[graph_[end].index].*side
                                              : graph_.AsConstant(end).value_or(unknown);
    };
    const double low = reach(distribution_.Low(graph_), &Parameters::Range::min, -kInfinity);
    const double high = reach(distribution_.High(graph_), &Parameters::Range::max, kInfinity);
    range_ = {spec.has_min() ? std::max(spec.min(), low) : low,
              spec.has_max() ? std::min(spec.max(), high) : high};
    if (!(range_.min < range_.max)) {
      return key.Error("nothing is left of the prior between ", range_.min, " and ", range_.max);
    }
    if (flat) {
      range_.proper = std::isfinite(range_.max - range_.min);
      if (range_.proper) {
        distribution_ = {&*std::ranges::find(Distributions(), "uniform", &Distribution::name),
                         {graph_.Constant(range_.min), graph_.Constant(range_.max)}};
      }
      return absl::OkStatus();
    }
    if (range_.min > low) cut_below_ = range_.min;
    if (range_.max < high) cut_above_ = range_.max;
    log_mass_ = Truncation(graph_, distribution_, cut_below_, cut_above_).LogMass();
    if (std::isfinite(graph_.AsConstant(log_mass_).value_or(0))) return absl::OkStatus();
    return key.Error("the prior has no weight between ", range_.min, " and ", range_.max);
  }

  Graph& graph_;
  BoundDistribution distribution_;
  Parameters::Range range_;
  // Infinite unless the range is narrower than the distribution.
  double cut_below_ = -kInfinity;
  double cut_above_ = kInfinity;
  NodeId log_mass_ = Graph::kZero;
};

// The values of `by` in every table of a term that has it.
absl::StatusOr<std::vector<std::string>> LevelsOfFamily(const std::string& by, const Key& key,
                                                        const Scope& scope, TableLoader& tables,
                                                        size_t most) {
  const Formula name{
      .text = by, .place = key.place(), .root = {.kind = Syntax::Kind::kName, .text = by}};
  std::vector<const KeptRows*> holders;
  absl::Status absence = key.Error("no term has a table with the column ", Quoted(by));
  ASSIGN_OR_RETURN(const std::vector<const KeptRows*> all, tables.LoadTermTables());
  for (const KeptRows* kept : all) {
    Graph graph;
    Binder binder = kept->MakeBinder(graph, scope);
    const absl::Status found =
        binder.TextColumn(name.root) ? absl::OkStatus() : binder.Bind(name).status();
    if (found.ok()) holders.push_back(kept);
    if (!found.ok()) absence = found;
  }
  if (holders.empty()) return absence;
  ASSIGN_OR_RETURN(Levels levels,
                   FindLevels(key, Cat("`", by, "`"), holders, scope, "`by`", most, {}));
  return std::move(levels.names);
}

// Builds the vector of free parameters, one spec at a time.
class ParameterReader {
 public:
  ParameterReader(const v1::ModelSpec& spec, Scope& scope, v1::ModelInfo& info)
      : spec_(spec), scope_(scope), info_(info) {
    for (const v1::ParameterSpec& parameter : spec.parameters()) {
      scope.barred[parameter.name()] = "must come earlier in [parameters] to be used here";
    }
  }

  size_t size() const { return ranges_.size(); }

  // `levels` is empty unless the parameter has a `by`.
  absl::Status Add(const v1::ParameterSpec& parameter, const Key& key,
                   std::span<const std::string> levels) {
    const std::string& name = parameter.name();
    names_.push_back(name);
    if (parameter.by().empty()) {
      ASSIGN_OR_RETURN(const Variable variable, AddOne(parameter, key, ""));
      scope_.parameters[name] = variable;
    } else {
      Family family;
      for (const std::string& level : levels) {
        names_.push_back(Cat(name, "[", level, "]"));
        ASSIGN_OR_RETURN(family.members[level], AddOne(parameter, key, Cat("[", level, "]")));
      }
      scope_.families[name] = std::move(family);
    }
    scope_.barred.erase(name);
    return absl::OkStatus();
  }

  absl::StatusOr<Parameters> Finish() {
    for (const auto& [name, value] : spec_.fixed()) {
      if (std::ranges::count(names_, name) > 0) continue;
      return BadInput("the data give no parameter ", Quoted(name), " to set",
                      Suggestion(name, names_));
    }
    absl::StatusOr<ScalarFunction> log_prior = ScalarFunction::WithGradient(graph_, {{log_prior_}});
    RETURN_IF_ERROR(At((Key(spec_.source()) / "parameters").place(), log_prior.status()));
    ASSIGN_OR_RETURN(auto conditions, ReadConditions(spec_, scope_, graph_, quantiles_));
    ScalarFunction quantiles(graph_, quantiles_);
    return Parameters(std::move(ranges_), std::move(graph_), *std::move(log_prior),
                      std::move(quantiles), std::move(conditions));
  }

 private:
  absl::StatusOr<Variable> AddOne(const v1::ParameterSpec& parameter, const Key& key,
                                  const std::string& suffix) {
    const std::string name = parameter.name() + suffix;
    const std::optional<double> truth = Truth(spec_, parameter, name);
    if (!std::isfinite(truth.value_or(0))) return key.Error("the truth must be a finite number");
    if (const std::optional<double> value = FixedValue(spec_, parameter, name)) {
      if (std::isnan(*value)) return key.Error("cannot be fixed at NaN");
      return Variable{.value = *value};
    }
    ASSIGN_OR_RETURN(const Prior prior, Prior::Read(parameter, key, scope_, ranges_, graph_));
    const Parameters::Range& range = prior.range();
    const double start = parameter.start();
    if (parameter.has_start() &&
        !(start >= range.min && start <= range.max && std::isfinite(start))) {
      return (key / "start")
          .Error(start, " is outside the prior, which runs from ", range.min, " to ", range.max);
    }
    const NodeId element = graph_.Leaf(Op::kParameter, size());
    quantiles_.push_back(prior.Quantile(element, quantiles_));
    ranges_.emplace_back(range).log_density = prior.LogDensity(element);
    log_prior_ = graph_.Add(log_prior_, ranges_.back().log_density);

    v1::ParameterInfo& described = *info_.add_parameters();
    described.set_name(name);
    described.set_prior(parameter.prior());
    described.set_min(range.min);
    described.set_max(range.max);
    described.set_periodic(range.periodic);
    if (parameter.has_start()) described.set_start(start);
    if (truth) described.set_truth(*truth);
    if (!parameter.label().empty()) described.set_label(parameter.label() + suffix);
    return Variable{.index = size() - 1};
  }

  const v1::ModelSpec& spec_;
  Scope& scope_;
  v1::ModelInfo& info_;
  std::vector<std::string> names_;
  std::vector<Parameters::Range> ranges_;
  Graph graph_;
  NodeId log_prior_ = Graph::kZero;
  std::vector<NodeId> quantiles_;
};

}  // namespace

absl::StatusOr<Parameters> ReadParameters(const v1::ModelSpec& spec, TableLoader& tables,
                                          const ModelLimits& limits, Scope& scope,
                                          v1::ModelInfo& info) {
  ParameterReader reader(spec, scope, info);
  for (const v1::ParameterSpec& parameter : spec.parameters()) {
    const Key key = Key(spec.source()) / "parameters" / parameter.name();
    std::vector<std::string> levels;
    if (!parameter.by().empty()) {
      ASSIGN_OR_RETURN(
          levels, LevelsOfFamily(parameter.by(), key / "by", scope, tables, limits.parameters));
    }
    RETURN_IF_ERROR(reader.Add(parameter, key, levels));
    if (reader.size() > limits.parameters) {
      return OverLimit(key.place(), ": a model may have at most ", limits.parameters,
                       " free parameters");
    }
  }
  return reader.Finish();
}

}  // namespace steelyard
