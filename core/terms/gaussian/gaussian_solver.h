// Chooses the solver of a Gaussian term, and checks all of K that no parameter changes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/gp/solver.h"
#include "core/model/term.h"
#include "core/terms/gaussian/gaussian_covariance.h"
#include "core/terms/gaussian/gaussian_inputs.h"

namespace steelyard {

// K, as nodes of a graph.
struct GaussianCovariance {
  NodeId variance;
  const gp::Kernel& kernel;
  // Those that the kernel reads.
  BoundInputs inputs;
  // Their values, where no parameter changes them. The coordinates are all there, or none.
  const gp::Inputs& fixed_inputs;
  std::vector<CovarianceSummand> matrices;
  // The solver's arguments: the kernel's, then the factor of each matrix.
  std::vector<NodeId> arguments;
  // Of each row, or empty.
  std::span<const uint32_t> groups;
};

// May add to the graph and to the arguments.
absl::StatusOr<std::unique_ptr<gp::Solver>> ChooseGaussianSolver(Graph& graph,
                                                                 GaussianCovariance& covariance,
                                                                 const KeptRows& data,
                                                                 const TermContext& context);

// What to say of a K whose factorisation fails at a row.
std::string NotPositiveDefinite(const std::string& row);

}  // namespace steelyard
