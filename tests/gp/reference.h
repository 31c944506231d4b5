// Random problems, and their answers from textbook formulas in long double.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/random.h"
#include "core/gp/dense/dense_solver.h"

namespace steelyard::gp {

struct Problem {
  Kernel kernel;
  Inputs inputs;
  std::vector<double> arguments;
  std::vector<double> residuals;
  std::vector<double> variances;

  Operands operands() const { return {arguments, residuals, variances, inputs}; }

  // Adds a product of these shapes, with random arguments, as a component of its own.
  void AddProduct(const std::vector<Shape>& shapes, Random& random);
};

// Unsorted, and with some points repeated.
Inputs RandomInputs(size_t rows, size_t dimensions, Random& random);

Problem RandomProblem(const std::vector<std::vector<Shape>>& products, size_t rows,
                      size_t dimensions, uint64_t seed);

inline DenseSolver DenseSolverOf(const Problem& problem) {
  return {problem.kernel, problem.inputs.rows, problem.inputs.coordinates.size()};
}

double ReferenceLogLikelihood(const Problem& problem);

struct ReferenceProcess {
  std::vector<double> means;
  std::vector<std::vector<double>> covariance;
};

// Of `part` of the problem's kernel.
ReferenceProcess ReferenceCondition(const Problem& problem, const Kernel& part, const Inputs& at);

struct Evaluation {
  double value;
  std::vector<double> arguments;
  std::vector<double> residuals;
  std::vector<double> variances;

  bool operator==(const Evaluation&) const = default;
};

Evaluation Evaluate(const Solver& solver, const Problem& problem, const Execution& execution = {});

}  // namespace steelyard::gp
