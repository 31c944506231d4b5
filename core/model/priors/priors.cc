#include "core/model/priors/priors.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "core/base/spelling.h"
#include "core/base/text.h"
#include "core/model/priors/conditions.h"
#include "core/model/priors/grouping.h"
#include "core/model/priors/prior.h"
#include "core/model/scopes.h"

namespace steelyard {
namespace {

// Builds the vector of free parameters, one spec at a time.
class ParameterReader {
 public:
  ParameterReader(const v1::ModelSpec& spec, TableLoader& tables, const ModelLimits& limits,
                  Scope& scope, v1::ModelInfo& info)
      : spec_(spec), tables_(tables), limits_(limits), scope_(scope), info_(info) {
    for (const v1::ParameterSpec& parameter : spec.parameters()) {
      scope.barred[parameter.name()] = "must come earlier in [parameters] to be used here";
    }
    for (const auto& [name, value] : spec.fixed()) unmatched_.insert(name);
  }

  absl::Status Add(const v1::ParameterSpec& parameter) {
    Entry entry{parameter, Key(spec_.source()) / "parameters" / parameter.name()};
    if (!parameter.by().empty()) {
      ASSIGN_OR_RETURN(entry.grouping, GroupingOf(entry));
    }
    unmatched_.erase(parameter.name());
    ASSIGN_OR_RETURN(std::vector<Variable> members, ReadMembers(entry));
    if (bounds_.size() + entry.free.size() > limits_.parameters) {
      return OverLimit(entry.key.place(), ": a model may have at most ", limits_.parameters,
                       " free parameters");
    }
    if (!entry.free.empty()) RETURN_IF_ERROR(AddBlock(entry));
    for (size_t member = 0; member < entry.free.size(); ++member)
      RETURN_IF_ERROR(Describe(entry, member));
    if (entry.grouping == nullptr) {
      scope_.parameters[parameter.name()] = members.front();
    } else {
      scope_.families[parameter.name()] = {entry.grouping->levels(), std::move(members)};
    }
    scope_.barred.erase(parameter.name());
    return absl::OkStatus();
  }

  absl::StatusOr<Parameters> Finish(const Execution& execution) {
    if (!unmatched_.empty()) {
      const std::string& name = *unmatched_.begin();
      return BadInput("the data give no parameter ", Quoted(name), " to set",
                      Suggestion(name, NamesOfParameters(scope_)));
    }
    absl::StatusOr<Parameters> parameters =
        Parameters::Compile(std::move(bounds_), std::move(blocks_), execution);
    RETURN_IF_ERROR(At((Key(spec_.source()) / "parameters").place(), parameters.status()));
    ASSIGN_OR_RETURN(auto conditions, ReadConditions(spec_, scope_, *parameters));
    parameters->set_conditions(std::move(conditions));
    return parameters;
  }

 private:
  // One entry of [parameters]. Without a `by`, it has one level, which has no name.
  struct Entry {
    std::string Suffix(size_t level) const {
      return grouping == nullptr ? "" : Cat("[", grouping->levels()->names()[level], "]");
    }

    const v1::ParameterSpec& spec;
    Key key;
    const Grouping* grouping = nullptr;
    // The level of each free member.
    std::vector<uint32_t> free = {};
  };

  absl::StatusOr<const Grouping*> GroupingOf(const Entry& entry) {
    const std::string& by = entry.spec.by();
    if (!groupings_.contains(by)) {
      ASSIGN_OR_RETURN(groupings_[by],
                       Grouping::Read(by, entry.key / "by", scope_, tables_, limits_.parameters));
    }
    return &groupings_[by];
  }

  absl::StatusOr<std::vector<Variable>> ReadMembers(Entry& entry) {
    std::vector<Variable> members(entry.grouping ? entry.grouping->levels()->names().size() : 1);
    for (size_t level = 0; level < members.size(); ++level) {
      const std::string name = entry.spec.name() + entry.Suffix(level);
      unmatched_.erase(name);
      if (!std::isfinite(Truth(spec_, entry.spec, name).value_or(0)))
        return entry.key.Error("the truth must be a finite number");
      if (const std::optional<double> value = FixedValue(spec_, entry.spec, name)) {
        if (std::isnan(*value)) return entry.key.Error("cannot be fixed at NaN");
        members[level].value = *value;
      } else {
        members[level].index = bounds_.size() + entry.free.size();
        entry.free.push_back(level);
      }
    }
    return members;
  }

  absl::Status AddBlock(const Entry& entry) {
    if (!entry.spec.has_prior()) return entry.key.Error("needs a prior or a fixed value");
    const Key key = entry.key / "prior";
    ASSIGN_OR_RETURN(const Formula formula, key.Parse(entry.spec.prior()));
    ParameterBlock& block =
        blocks_.emplace_back(ParameterBlock{.first = bounds_.size(), .size = entry.free.size()});
    std::vector<double>& counts = block.members.columns.emplace_back().numbers;
    counts.resize(block.size);
    std::iota(counts.begin(), counts.end(), 0);
    // A prior that needs no table means the same whatever columns the tables have.
    absl::StatusOr<BoundDistribution> bound = Binder(block.graph, scope_).BindDistribution(formula);
    if (!bound.ok() && entry.grouping != nullptr)
      bound = entry.grouping->BindPrior(formula, key, scope_, entry.free, block);
    RETURN_IF_ERROR(bound.status());
    const auto name_of = [&](size_t member) {
      return entry.spec.name() + entry.Suffix(entry.free[member]);
    };
    return SetPrior(entry.spec, entry.key, formula, *std::move(bound), name_of, block, bounds_);
  }

  absl::Status Describe(const Entry& entry, size_t member) {
    const v1::ParameterSpec& parameter = entry.spec;
    const std::string suffix = entry.Suffix(entry.free[member]);
    const size_t index = blocks_.back().first + member;
    const double min = bounds_.min(index), max = bounds_.max(index), start = parameter.start();
    if (parameter.has_start() && !(start >= min && start <= max && std::isfinite(start))) {
      return (entry.key / "start")
          .Error(start, " is outside the prior", suffix.empty() ? "" : " of " + parameter.name(),
                 suffix, ", which runs from ", min, " to ", max);
    }
    v1::ParameterInfo& described = *info_.add_parameters();
    described.set_name(parameter.name() + suffix);
    described.set_prior(parameter.prior());
    described.set_min(min);
    described.set_max(max);
    described.set_periodic(parameter.periodic());
    described.set_unsaved(parameter.unsaved());
    if (parameter.has_start()) described.set_start(start);
    if (const auto truth = Truth(spec_, parameter, described.name())) described.set_truth(*truth);
    if (!parameter.label().empty()) described.set_label(parameter.label() + suffix);
    return absl::OkStatus();
  }

  const v1::ModelSpec& spec_;
  TableLoader& tables_;
  const ModelLimits& limits_;
  Scope& scope_;
  v1::ModelInfo& info_;
  // The names that the spec fixes, and that no parameter has had yet.
  std::set<std::string> unmatched_;
  std::map<std::string, Grouping> groupings_;
  Bounds bounds_;
  std::vector<ParameterBlock> blocks_;
};

}  // namespace

absl::StatusOr<Parameters> ReadParameters(const v1::ModelSpec& spec, TableLoader& tables,
                                          const ModelLimits& limits, const Execution& execution,
                                          Scope& scope, v1::ModelInfo& info) {
  ParameterReader reader(spec, tables, limits, scope, info);
  for (const v1::ParameterSpec& parameter : spec.parameters()) {
    RETURN_IF_ERROR(execution.status());
    RETURN_IF_ERROR(reader.Add(parameter));
  }
  return reader.Finish(execution);
}

}  // namespace steelyard
