// What a spec's names mean before its free parameters exist.
#pragma once

#include <optional>
#include <string>

#include <google/protobuf/map.h>
#include <vector>
#include "core/formula/language/scope.h"
#include "core/model/key.h"

namespace steelyard {

namespace v1 {
class ModelSpec;
class ParameterSpec;
}  // namespace v1

// The library and the definitions. Checks that no two things of the spec share a name.
absl::StatusOr<Scope> ScopeOfDefinitions(const v1::ModelSpec& spec);

// Adds the fixed parameters, and bars the free ones.
Scope ScopeOfConstants(const v1::ModelSpec& spec, Scope definitions);

// Adds each parameter's truth or fixed value, and bars those with neither.
Scope ScopeOfTruths(const v1::ModelSpec& spec, Scope definitions);

// A model's own scope, with each parameter at one of `values`, which `key` holds, or else at the
// value that the file fixes. The rest are barred.
absl::StatusOr<Scope> ScopeAt(const v1::ModelSpec& spec, const Scope& scope,
                              const google::protobuf::Map<std::string, double>& values,
                              const Key& key);

// Of its parameters, its families and their members, in order.
std::vector<std::string> NamesOfParameters(const Scope& scope);

// `name` is the parameter's own, or that of one member of it, as in offset[PS1].
std::optional<double> FixedValue(const v1::ModelSpec& spec, const v1::ParameterSpec& parameter,
                                 const std::string& name);
std::optional<double> Truth(const v1::ModelSpec& spec, const v1::ParameterSpec& parameter,
                            const std::string& name);

}  // namespace steelyard
