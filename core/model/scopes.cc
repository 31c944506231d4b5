#include "core/model/scopes.h"

#include <algorithm>
#include <set>

#include <cmath>
#include <map>
#include "core/astro/library.h"
#include "core/base/text.h"
#include "core/model/key.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {
namespace {

using Overrides = google::protobuf::Map<std::string, double>;

std::optional<double> Overridden(const Overrides& overrides, const std::string& member,
                                 const std::string& family) {
  for (const std::string& name : {member, family}) {
    if (const auto found = overrides.find(name); found != overrides.end()) return found->second;
  }
  return std::nullopt;
}

template <typename Entries>
absl::Status ClaimNames(const Entries& entries, const Key& section, std::set<std::string>& taken) {
  for (const auto& entry : entries) {
    if (entry.name().empty()) return section.Error("every entry needs a name");
    if (!taken.insert(entry.name()).second) {
      return (section / entry.name())
          .Error("the name ", Quoted(entry.name()), " already has a meaning");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOverrides(const v1::ModelSpec& spec) {
  std::vector<std::string> names;
  for (const v1::ParameterSpec& parameter : spec.parameters()) names.push_back(parameter.name());
  for (const Overrides* overrides : {&spec.fixed(), &spec.truth()}) {
    for (const auto& [name, value] : *overrides) {
      if (std::ranges::count(names, name) +
              std::ranges::count(names, name.substr(0, name.find('['))) >
          0)
        continue;
      return BadInput("there is no parameter ", Quoted(name), " to set", Suggestion(name, names));
    }
  }
  return absl::OkStatus();
}

// Gives each parameter the value that `value_of` finds for its name, if any.
template <typename ValueOf>
Scope WithValues(const v1::ModelSpec& spec, Scope scope, const std::string& why_barred,
                 ValueOf value_of) {
  for (const v1::ParameterSpec& parameter : spec.parameters()) {
    const std::string& name = parameter.name();
    const std::optional<double> value = value_of(parameter, name);
    std::map<std::string, Variable> members;
    for (const Overrides* overrides : {&spec.fixed(), &spec.truth()}) {
      for (const auto& [member, unused] : *overrides) {
        if (!member.starts_with(name + "[") || !member.ends_with("]")) continue;
        if (const std::optional<double> own = value_of(parameter, member)) {
          members[member.substr(name.size() + 1, member.size() - name.size() - 2)] = {.value =
                                                                                          *own};
        }
      }
    }
    if (!value && members.empty()) {
      scope.barred[name] = why_barred;
    } else if (parameter.by().empty()) {
      scope.parameters[name] = {.value = value.value_or(kNaN)};
    } else {
      scope.families[name] = Family::Of(members, value.value_or(kNaN));
    }
  }
  return scope;
}

}  // namespace

absl::StatusOr<Scope> ScopeOfDefinitions(const v1::ModelSpec& spec) {
  const Key top(spec.source());
  std::set<std::string> tables;
  std::set<std::string> terms;
  std::set<std::string> symbols;
  RETURN_IF_ERROR(ClaimNames(spec.tables(), top / "tables", tables));
  RETURN_IF_ERROR(ClaimNames(spec.terms(), top / "terms", terms));
  RETURN_IF_ERROR(ClaimNames(spec.parameters(), top / "parameters", symbols));
  std::set<std::string> results = symbols;
  RETURN_IF_ERROR(ClaimNames(spec.derived(), top / "derived", results));
  RETURN_IF_ERROR(ClaimNames(spec.define(), top / "define", symbols));
  for (const std::string& name : results) {
    if (name != "chain" && name != "draw" && !name.ends_with("__")) continue;
    return (top / (symbols.contains(name) ? "parameters" : "derived") / name)
        .Error("files of chains keep 'chain', 'draw' and names that end in __ for themselves");
  }

  RETURN_IF_ERROR(CheckOverrides(spec));

  Scope scope{.library = &LibraryWithAstronomy()};
  scope.remarks = std::make_shared<Remarks>();
  for (const v1::NamedFormula& definition : spec.define()) {
    ASSIGN_OR_RETURN(Formula body,
                     (top / "define" / definition.name()).Parse(definition.formula()));
    RETURN_IF_ERROR(scope.Define(definition.name(), std::move(body)));
  }
  return scope;
}

std::optional<double> FixedValue(const v1::ModelSpec& spec, const v1::ParameterSpec& parameter,
                                 const std::string& name) {
  if (const std::optional<double> value = Overridden(spec.fixed(), name, parameter.name()))
    return value;
  return parameter.has_value() ? std::optional(parameter.value()) : std::nullopt;
}

std::optional<double> Truth(const v1::ModelSpec& spec, const v1::ParameterSpec& parameter,
                            const std::string& name) {
  if (const std::optional<double> value = Overridden(spec.truth(), name, parameter.name()))
    return value;
  return parameter.has_truth() ? std::optional(parameter.truth()) : std::nullopt;
}

Scope ScopeOfConstants(const v1::ModelSpec& spec, Scope definitions) {
  return WithValues(spec, std::move(definitions),
                    "is free, so the rows of a table may not depend on it",
                    [&](const v1::ParameterSpec& parameter, const std::string& name) {
                      return FixedValue(spec, parameter, name);
                    });
}

Scope ScopeOfTruths(const v1::ModelSpec& spec, Scope definitions) {
  return WithValues(spec, std::move(definitions), "needs a `truth` to be used in a simulation",
                    [&](const v1::ParameterSpec& parameter, const std::string& name) {
                      if (const std::optional<double> truth = Truth(spec, parameter, name))
                        return truth;
                      // Fixing a parameter for a fit must not change the data that it fits.
                      return parameter.has_value() ? std::optional(parameter.value())
                                                   : FixedValue(spec, parameter, name);
                    });
}

std::vector<std::string> NamesOfParameters(const Scope& scope) {
  std::vector<std::string> names;
  for (const auto& [name, variable] : scope.parameters) names.push_back(name);
  for (const auto& [name, family] : scope.families) {
    names.push_back(name);
    for (const std::string& level : family.levels->names())
      names.push_back(Cat(name, "[", level, "]"));
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<Scope> ScopeAt(const v1::ModelSpec& spec, const Scope& scope,
                              const Overrides& values, const Key& key) {
  const std::vector<std::string> names = NamesOfParameters(scope);
  for (const auto& [name, value] : std::map<std::string, double>(values.begin(), values.end())) {
    if (!std::ranges::binary_search(names, name))
      return key.Error("there is no parameter ", Quoted(name), Suggestion(name, names));
    if (!std::isfinite(value)) return key.Error(Quoted(name), " must be a finite number");
  }
  v1::ModelSpec at;
  *at.mutable_parameters() = spec.parameters();
  *at.mutable_fixed() = values;
  Scope definitions = scope;
  definitions.parameters.clear();
  definitions.families.clear();
  return WithValues(at, std::move(definitions), Cat("needs a value in ", key.place()),
                    [&](const v1::ParameterSpec& parameter, const std::string& name) {
                      return FixedValue(at, parameter, name);
                    });
}

}  // namespace steelyard
