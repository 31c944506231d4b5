// Building models and reading fits, for the tests of this folder.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "absl/strings/str_join.h"
#include "core/analysis/fit/fit.h"
#include "core/terms/kinds.h"
#include "tests/support/model_files.h"
#include "tests/support/paths.h"
#include "tests/support/status.h"

namespace steelyard::testing {

inline std::shared_ptr<const Model> Built(const absl::StatusOr<ModelInputs>& inputs) {
  const ModelInputs loaded = Must(inputs);
  return Must(BuildModel(loaded.spec, loaded.tables));
}

// `parameters` are the lines of that section; the likelihood is one formula without data.
inline std::shared_ptr<const Model> ModelOfFormula(const std::string& parameters,
                                                   const std::string& log_density) {
  return Built(
      LoadModelText(Cat("[parameters]\n", parameters,
                        "\n[terms.only]\nkind = 'rows'\nlog_density = '", log_density, "'")));
}

inline v1::FitOptions Seeded(uint64_t seed) {
  v1::FitOptions options;
  options.set_seed(seed);
  return options;
}

template <typename Result>
std::string ProblemsOf(const Result& result) {
  return absl::StrJoin(result.problems(), "\n");
}

template <typename Result>
std::string CautionsOf(const Result& result) {
  return absl::StrJoin(result.cautions(), "\n");
}

template <typename Result>
auto Named(const Result& result, const std::string& name) {
  for (const auto& parameter : result.parameters()) {
    if (parameter.name() == name) return parameter;
  }
  throw std::runtime_error("no parameter " + name);
}

}  // namespace steelyard::testing
