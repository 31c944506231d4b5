#include "core/gp/dense/dense_solver.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/gp/denormals.h"
#include "core/gp/normal.h"

namespace steelyard::gp {
namespace {

// With fewer rows, handing out the work costs more than it saves.
constexpr size_t kLeastRowsForThreads = 256;

}  // namespace

Inputs Padded(Inputs inputs, size_t before, size_t after) {
  for (std::vector<double>& coordinate : inputs.coordinates) {
    coordinate.insert(coordinate.begin(), before, 0);
    coordinate.insert(coordinate.end(), after, 0);
  }
  return inputs;
}

double DenseSolver::MatrixBytes(size_t rows) {
  const size_t size = RoundUp(rows, StripWidth());
  return static_cast<double>(size) * static_cast<double>(SquareHeight(size)) * sizeof(double);
}

DenseSolver::DenseSolver(Kernel kernel, Inputs inputs)
    : kernel_(std::move(kernel)),
      rows_(inputs.rows),
      size_(RoundUp(rows_, width_)),
      padding_(size_ - rows_),
      height_(SquareHeight(size_)),
      inputs_(std::move(inputs)),
      padded_inputs_(Padded(inputs_, padding_, 0)) {}

void DenseSolver::SetFixedMatrix(absl::FunctionRef<double(size_t, size_t)> entry) {
  fixed_ = Buffer(size_ * height_);
  for (size_t first = 0; first < size_; first += width_) {
    double* out = Square(fixed_.data()).strip(first / width_);
    for (size_t i = 0; i < first + width_; ++i) {
      for (size_t j = first; j < first + width_; ++j) {
        *out++ = i >= padding_ && j >= padding_ ? entry(i - padding_, j - padding_) : 0;
      }
    }
  }
}

size_t DenseSolver::Freeze(const Operands& operands, const Execution& execution) {
  // Each strip is read before it is written, so the factor can replace the fixed matrix.
  if (fixed_.size() == 0) frozen_ = Buffer(size_ * height_);
  double* data = fixed_.size() == 0 ? frozen_.data() : fixed_.data();
  frozen_at_zero_ = Factor(operands, Square(data), Worthwhile(execution)).at_zero;
  if (fixed_.size() != 0) frozen_ = std::exchange(fixed_, Buffer());
  return frozen_at_zero_.singular_row;
}

std::string DenseSolver::name() const {
  return frozen() ? "dense Cholesky, factored once" : "dense Cholesky";
}

size_t DenseSolver::bytes() const {
  return (fixed_.size() + frozen_.size() + 2 * size_ * inputs_.coordinates.size()) * sizeof(double);
}

size_t DenseSolver::WorkSize() const { return size_ + (frozen() ? 0 : size_ * height_); }

Pairs DenseSolver::PairsOf(size_t strip) const {
  return {inputs_, (strip + 1) * width_ - padding_, padded_inputs_, strip * width_};
}

Execution DenseSolver::Worthwhile(const Execution& execution) const {
  return rows_ >= kLeastRowsForThreads ? execution : Execution();
}

DenseSolver::Factorization DenseSolver::Factor(const Operands& operands, Strips matrix,
                                               const Execution& execution) const {
  const FlushDenormals flush;
  Workspace workspace(2 * rows_);
  const std::span<double> diagonal = workspace.Take(rows_);
  execution.For(size_ / width_, [&](size_t index) {
    const size_t top = padding_ * width_;
    std::fill_n(matrix.strip(index), top, 0.0);
    FillPairs(kernel_, operands.arguments, PairsOf(index),
              fixed_.size() != 0 ? Square(fixed_.data()).strip(index) + top : nullptr,
              matrix.strip(index) + top);
  });
  for (size_t row = 0; row < padding_; ++row) matrix.Diagonal(row) = 1;
  for (size_t row = 0; row < rows_; ++row) {
    diagonal[row] = matrix.Diagonal(padding_ + row) += operands.variances[row];
  }
  Factorize(matrix, size_, execution);
  if (execution.stopped()) return {matrix, {}};
  for (size_t row = 0; row < rows_; ++row) {
    const double reciprocal_root = matrix.Diagonal(padding_ + row);
    const double pivot = 1 / (reciprocal_root * reciprocal_root);
    if (!IsSoundPivot(pivot, diagonal[row])) return {matrix, {.singular_row = row}};
    diagonal[row] = pivot;
  }
  return {matrix, {IndependentLogDensity(workspace.TakeZeros(rows_), diagonal)}};
}

DenseSolver::Factorization DenseSolver::FactorUnlessFrozen(const Operands& operands,
                                                           Workspace& workspace,
                                                           const Execution& execution) const {
  if (frozen()) return {Square(frozen_.data()), frozen_at_zero_};
  return Factor(operands, Square(workspace.Take(size_ * height_).data()), execution);
}

std::span<double> DenseSolver::Whitened(const Operands& operands, Strips u,
                                        Workspace& workspace) const {
  const std::span<double> z = workspace.TakeZeros(size_);
  std::ranges::copy(operands.residuals, z.begin() + padding_);
  SolveForward(u, z);
  return z;
}

Likelihood DenseSolver::LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                                      const Execution& execution) const {
  const Execution threads = Worthwhile(execution);
  Workspace workspace(WorkSize());
  const auto [u, at_zero] = FactorUnlessFrozen(operands, workspace, threads);
  if (at_zero.log_value == -kInfinity) return at_zero;
  const std::span<double> a = Whitened(operands, u, workspace);
  const double log_value =
      at_zero.log_value - 0.5 * std::inner_product(a.begin(), a.end(), a.begin(), 0.0);
  if (adjoints == nullptr) return {log_value};

  SolveBackward(u, a);
  for (size_t row = 0; row < rows_; ++row) adjoints->residuals[row] = -a[padding_ + row];
  if (frozen() && !adjoints->all) return {log_value};
  // The adjoint is formed over the factor, which must last if it is frozen.
  const Buffer copy = frozen() ? Buffer(frozen_.size()) : Buffer();
  std::copy_n(frozen_.data(), copy.size(), copy.data());
  const Strips adjoint = frozen() ? Square(copy.data()) : u;
  LikelihoodAdjoint(adjoint, a, threads);
  PullBack(operands, adjoint, *adjoints, threads);
  return {log_value};
}

bool DenseSolver::Whiten(const Operands& operands, std::span<double> white,
                         const Execution& execution) const {
  Workspace workspace(WorkSize());
  const auto [u, at_zero] = FactorUnlessFrozen(operands, workspace, Worthwhile(execution));
  if (at_zero.log_value == -kInfinity) return false;
  std::ranges::copy(Whitened(operands, u, workspace).subspan(padding_), white.begin());
  return true;
}

void DenseSolver::PullBack(const Operands& operands, Strips adjoint, const Adjoints& adjoints,
                           const Execution& execution) const {
  for (size_t row = 0; row < rows_; ++row)
    adjoints.variances[row] = adjoint.Diagonal(padding_ + row);

  const size_t strips = size_ / width_;
  const size_t count = operands.arguments.size();
  Workspace workspace(strips * count);
  const std::span<double> parts = workspace.TakeZeros(strips * count);
  execution.For(strips, [&](size_t index) {
    PullBackPairs(kernel_, operands.arguments, PairsOf(index),
                  adjoint.strip(index) + padding_ * width_, parts.subspan(index * count, count));
  });
  std::ranges::fill(adjoints.arguments, 0.0);
  for (size_t index = 0; index < strips; ++index) {
    for (size_t i = 0; i < count; ++i) adjoints.arguments[i] += parts[index * count + i];
  }
}

}  // namespace steelyard::gp
