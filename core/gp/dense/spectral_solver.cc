#include "core/gp/dense/spectral_solver.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/median.h"
#include "core/gp/dense/products.h"
#include "core/gp/normal.h"

namespace steelyard::gp {
namespace {

// A pivot or an eigenvalue that is this part of the numbers that it comes from keeps ten digits.
constexpr double kLeastRemainder = 1e-6;

using MatrixMap = Eigen::Map<Eigen::MatrixXd>;

// The multiple of B that is about as large as A. A median, since some users mask a row with a huge
// error.
double Balance(const MatrixMap& a, const MatrixMap& b) {
  std::vector<double> ratios;
  for (Eigen::Index i = 0; i < a.rows(); ++i) {
    if (a(i, i) > 0 && b(i, i) > 0) ratios.push_back(a(i, i) / b(i, i));
  }
  if (ratios.empty()) return b.trace() > 0 ? 1 : 0;
  return Median(std::move(ratios));
}

}  // namespace

// With A + tau B = L L' and L^-1 B L'^-1 = Q diag(lambda) Q', W is Q' L^-1. It turns B into
// diag(lambda), and A into I - tau diag(lambda).
std::unique_ptr<Solver> SpectralSolver::Make(std::unique_ptr<DenseSolver> dense, size_t rows,
                                             std::array<Summand, 2> summands) {
  const MatrixMap a(summands[0].matrix.data(), rows, rows);
  MatrixMap b(summands[1].matrix.data(), rows, rows);
  Eigen::LLT<Eigen::MatrixXd> cholesky;
  Eigen::ArrayXd roots;
  const auto is_well_conditioned = [&](double tau) {
    roots = cholesky.compute(a + tau * b).matrixLLT().diagonal();
    return cholesky.info() == Eigen::Success &&
           (roots.square() > kLeastRemainder * (a + tau * b).diagonal().array()).all();
  };
  // If B is indefinite, A may serve alone.
  double tau = Balance(a, b);
  if (!is_well_conditioned(tau)) {
    tau = 0;
    if (!is_well_conditioned(tau)) return dense;
  }
  cholesky.matrixL().solveInPlace(b);
  b.transposeInPlace();
  cholesky.matrixL().solveInPlace(b);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> eigen(b);
  if (eigen.info() != Eigen::Success) return dense;
  b = eigen.eigenvectors();
  cholesky.matrixU().solveInPlace(b);

  std::unique_ptr<SpectralSolver> solver(new SpectralSolver());
  solver->dense_ = std::move(dense);
  const size_t stride = RoundUp(rows, StripWidth());
  solver->w_ = Buffer(stride * RoundUp(rows, kProjectedRows));
  MatrixMap w_transposed(solver->w_.data(), stride, RoundUp(rows, kProjectedRows));
  w_transposed.setZero();
  w_transposed.topLeftCorner(rows, rows) = b;
  solver->log_det_w_ = -roots.log().sum();
  const double largest = eigen.eigenvalues().cwiseAbs().maxCoeff();
  solver->spectra_ = {
      {{summands[0].factor, {}, 1 + tau * largest}, {summands[1].factor, {}, largest}}};
  for (const double lambda : eigen.eigenvalues()) {
    solver->spectra_[0].values.push_back(1 - tau * lambda);
    solver->spectra_[1].values.push_back(lambda);
  }
  return solver;
}

Likelihood SpectralSolver::LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                                         const Execution& execution) const {
  const auto& [a, b] = spectra_;
  const double alpha = operands.arguments[a.factor];
  const double beta = operands.arguments[b.factor];
  const size_t rows = a.values.size();
  const size_t stride = RoundUp(rows, StripWidth());
  const size_t height = RoundUp(rows, kProjectedRows);
  Workspace workspace(rows + 2 * (stride + height));
  const std::span<double> variances = workspace.Take(rows);
  const std::span<double> precisions = workspace.TakeZeros(height);
  const double least = kLeastRemainder * (std::abs(alpha) * a.scale + std::abs(beta) * b.scale);
  bool accurate = true;
  for (size_t i = 0; i < rows; ++i) {
    variances[i] = alpha * a.values[i] + beta * b.values[i];
    precisions[i] = 1 / variances[i];
    accurate = accurate && variances[i] > least;
  }
  if (!accurate || (adjoints != nullptr && adjoints->all)) {
    return dense_->LogLikelihood(operands, adjoints, execution);
  }

  const std::span<double> residuals = workspace.TakeZeros(stride);
  std::ranges::copy(operands.residuals, residuals.begin());
  const std::span<double> z = workspace.Take(height);
  double* solution = adjoints != nullptr ? workspace.TakeZeros(stride).data() : nullptr;
  Project(w_.data(), residuals, z, precisions.data(), solution);
  const double log_value = IndependentLogDensity(z.first(rows), variances, operands.log_det) +
                           (operands.log_det ? log_det_w_ : 0);
  if (adjoints == nullptr) return {log_value};

  double by_alpha = 0;
  double by_beta = 0;
  for (size_t i = 0; i < rows; ++i) {
    const double e = z[i] * precisions[i];
    const double by_variance = 0.5 * (e * e - (operands.log_det ? precisions[i] : 0));
    by_alpha += by_variance * a.values[i];
    by_beta += by_variance * b.values[i];
    adjoints->residuals[i] = -solution[i];
    adjoints->variances[i] = 0;
  }
  adjoints->StartSums();
  adjoints->arguments[a.factor] += by_alpha;
  adjoints->arguments[b.factor] += by_beta;
  return {log_value};
}

}  // namespace steelyard::gp
