#include "core/gp/diagonal_solver.h"

#include "core/gp/normal.h"

namespace steelyard::gp {

Likelihood DiagonalSolver::LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                                         const Execution& /*execution*/) const {
  const size_t rows = operands.variances.size();
  for (size_t row = 0; row < rows; ++row) {
    if (!(operands.variances[row] > 0)) return {.singular_row = row};
  }
  const double log_value =
      IndependentLogDensity(operands.residuals, operands.variances, operands.log_det);
  for (size_t row = 0; adjoints != nullptr && row < rows; ++row) {
    const double precision = 1 / operands.variances[row];
    const double a = operands.residuals[row] * precision;
    adjoints->residuals[row] = -a;
    adjoints->variances[row] = 0.5 * (a * a - (operands.log_det ? precision : 0));
  }
  return {log_value};
}

bool DiagonalSolver::Whiten(const Operands& operands, std::span<double> white,
                            const Execution& /*execution*/) const {
  for (size_t row = 0; row < white.size(); ++row) {
    if (!(operands.variances[row] > 0)) return false;
    white[row] = operands.residuals[row] / std::sqrt(operands.variances[row]);
  }
  return true;
}

Conditional DiagonalSolver::Condition(const Operands& /*operands*/, const Query& query,
                                      const Execution& /*execution*/) const {
  return {query.by_component ? 0 : query.at.rows, query.draws.size()};
}

}  // namespace steelyard::gp
