// Models from text, for the tests of this folder.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/terms/kinds.h"
#include "tests/support/model_files.h"
#include "tests/support/paths.h"
#include "tests/support/status.h"

namespace steelyard::testing {

using Values = std::vector<double>;
using Files = std::map<std::string, std::string>;

inline absl::StatusOr<std::shared_ptr<const Model>> TryModel(const std::string& toml,
                                                             const Files& files = {}) {
  ASSIGN_OR_RETURN(const ModelInputs inputs, LoadModelWithFiles(toml, files));
  return BuildModel(inputs.spec, inputs.tables);
}

inline std::shared_ptr<const Model> ModelOf(const ModelInputs& inputs) {
  return Must(BuildModel(inputs.spec, inputs.tables));
}

inline std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

// `function` takes a point, and a gradient to set or an empty one.
template <typename Function>
void ExpectGradientOf(Function function, const Values& point) {
  Values gradient(point.size());
  EXPECT_EQ(function(point, std::span(gradient)), function(point, std::span<double>()));
  for (size_t i = 0; i < point.size(); ++i) {
    Values above = point;
    Values below = point;
    above[i] += 1e-6;
    below[i] -= 1e-6;
    const double expected =
        (function(above, std::span<double>()) - function(below, std::span<double>())) / 2e-6;
    EXPECT_NEAR(gradient[i], expected, 2e-5 * (1 + std::abs(expected))) << "parameter " << i;
  }
}

inline void ExpectRightGradient(const Model& model, const Values& point) {
  ExpectGradientOf([&](const Values& at,
                       std::span<double> gradient) { return model.LogLikelihood(at, gradient); },
                   point);
}

}  // namespace steelyard::testing
