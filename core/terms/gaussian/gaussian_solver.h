// Chooses the solver of a Gaussian term, and checks all of K that no parameter changes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/gp/solver.h"
#include "core/model/term.h"
#include "core/terms/gaussian/kernel_formula.h"

namespace steelyard {

struct GaussianSolver {
  std::unique_ptr<gp::Solver> solver;
  // The diagonal of the fixed matrix, if there is one.
  std::vector<double> fixed_variances = {};
};

// `variance` and the kernel's arguments are nodes of `graph`.
absl::StatusOr<GaussianSolver> ChooseGaussianSolver(const v1::GaussianTerm& spec,
                                                    const KeptRows& data, const Graph& graph,
                                                    const BoundKernel& kernel, NodeId variance,
                                                    const TermContext& context);

// What to say of a K whose factorisation fails at a row.
std::string NotPositiveDefinite(const std::string& row);

}  // namespace steelyard
