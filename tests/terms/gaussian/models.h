// Models with a Gaussian term, from a few lines of text.
#pragma once

#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "core/terms/kinds.h"
#include "tests/support/model_files.h"
#include "tests/support/paths.h"
#include "tests/support/status.h"

namespace steelyard::testing {

using ModelPointer = std::shared_ptr<const Model>;

inline absl::StatusOr<ModelPointer> BuildFrom(const absl::StatusOr<ModelInputs>& inputs,
                                              const ModelLimits& limits = {}) {
  RETURN_IF_ERROR(inputs.status());
  return BuildModel(inputs->spec, inputs->tables, {}, limits);
}

// The term `g`, on the table `data`.
struct Sketch {
  std::string term = "x = ['t']\nkernel = 'matern32(1)'\nvariance = '0.01'";
  std::string data = "t,y\n0,1\n1,-1\n2,0.5\n";
  std::vector<std::string> parameters = {};
  // More sections of the file.
  std::string more = {};
  std::string where = "1";
  // If any, the table `m`.
  std::string matrix = {};

  absl::StatusOr<ModelPointer> Build(const ModelLimits& limits = {}) const {
    std::string toml = Cat("[tables]\ndata = { file = 'data.csv', where = '", where, "' }\n",
                           matrix.empty() ? "" : "m = { matrix = 'm.txt' }\n", "[parameters]\n");
    for (const std::string& name : parameters) toml += name + " = 'flat()'\n";
    toml += Cat(more, "\n[terms.g]\nkind = 'gaussian'\ndata = 'data'\ny = 'y'\n", term, "\n");
    if (term.find("mean") == std::string::npos) toml += "mean = '0'\n";
    return BuildFrom(LoadModelWithFiles(toml, {{"data.csv", data}, {"m.txt", matrix}}), limits);
  }

  double At(const std::vector<double>& point = {}) const {
    return Must(Build())->LogLikelihood(point, {});
  }
};

inline std::string KernelOfT(const std::string& kernel, const std::string& variance = "0.01") {
  return Cat("x = ['t']\nkernel = '''", kernel, "'''\nvariance = '", variance, "'");
}

inline ModelPointer FeatureModel(double weight = 1) {
  ModelInputs inputs = Must(LoadModelFile(SourcePath("examples/feature.toml")));
  inputs.spec.mutable_terms(0)->set_weight(weight);
  return Must(BuildFrom(inputs));
}

inline std::vector<double> FeaturePoint() {
  return {0, -1, 0.1, std::sqrt(0.4), std::sqrt(0.1), 3.3, 1e-6};
}

inline std::vector<double> GradientAt(const Model& model, const std::vector<double>& point) {
  std::vector<double> gradient(point.size());
  model.LogLikelihood(point, gradient);
  return gradient;
}

inline auto AllNear(const std::vector<double>& expected, double tolerance) {
  return ::testing::Pointwise(::testing::DoubleNear(tolerance), expected);
}

}  // namespace steelyard::testing
