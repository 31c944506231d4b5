#include "core/gp/dense/dense_solver.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/gp/denormals.h"
#include "core/gp/dense/products.h"
#include "core/gp/normal.h"

namespace steelyard::gp {
namespace {

// With fewer rows, handing out the work costs more than it saves.
constexpr size_t kLeastRowsForThreads = 256;

// The gradient is summed in this many parts, whatever the threads, so that its bits never change.
constexpr size_t kGradientParts = 32;

size_t GradientParts(size_t rows) { return rows >= kLeastRowsForThreads ? kGradientParts : 1; }

}  // namespace

double DenseSolver::MatrixBytes(size_t rows) {
  const size_t size = RoundUp(rows, StripWidth());
  return static_cast<double>(size) * static_cast<double>(SquareHeight(size)) * sizeof(double);
}

DenseSolver::DenseSolver(Kernel kernel, size_t rows, size_t dimensions)
    : kernel_(std::move(kernel)),
      rows_(rows),
      dimensions_(dimensions),
      size_(RoundUp(rows_, width_)),
      padding_(size_ - rows_),
      height_(SquareHeight(size_)) {}

void DenseSolver::AddMatrix(size_t factor, absl::FunctionRef<double(size_t, size_t)> entry) {
  matrices_.push_back({factor, Buffer(size_ * height_)});
  for (size_t first = 0; first < size_; first += width_) {
    double* out = Square(matrices_.back().strips.data()).strip(first / width_);
    for (size_t i = 0; i < first + width_; ++i) {
      for (size_t j = first; j < first + width_; ++j) {
        *out++ = i >= padding_ && j >= padding_ ? entry(i - padding_, j - padding_) : 0;
      }
    }
  }
}

std::vector<double> DenseSolver::Covariance(const Operands& operands) const {
  const Buffer strips(size_ * height_);
  const Strips matrix = Square(strips.data());
  Assemble(operands, matrix, {});
  std::vector<double> entries(rows_ * rows_);
  for (size_t i = 0; i < rows_; ++i) {
    for (size_t j = i; j < rows_; ++j) {
      entries[i * rows_ + j] = entries[j * rows_ + i] = matrix.At(padding_ + i, padding_ + j);
    }
  }
  return entries;
}

size_t DenseSolver::Freeze(const Operands& operands, const Execution& execution) {
  if (matrices_.empty()) frozen_ = Buffer(size_ * height_);
  // Each strip is read before it is written, so the factor can replace the fixed matrix.
  Buffer& factor = matrices_.empty() ? frozen_ : matrices_.front().strips;
  frozen_at_zero_ = Factor(operands, Square(factor.data()), Worthwhile(execution)).at_zero;
  if (!matrices_.empty()) frozen_ = std::move(factor);
  matrices_.clear();
  return frozen_at_zero_.singular_row;
}

std::string DenseSolver::name() const {
  return frozen() ? "dense Cholesky, factored once" : "dense Cholesky";
}

size_t DenseSolver::bytes() const {
  return (matrices_.size() * size_ * height_ + frozen_.size()) * sizeof(double);
}

size_t DenseSolver::evaluation_bytes() const {
  return (WorkSize() + GradientParts(rows_) * (dimensions_ + 1) * rows_) * sizeof(double);
}

size_t DenseSolver::WorkSize() const { return size_ + (frozen() ? 0 : size_ * height_); }

Pairs DenseSolver::PairsOf(const Inputs& inputs, size_t strip) const {
  const auto column = static_cast<ptrdiff_t>(strip * width_) - static_cast<ptrdiff_t>(padding_);
  return {inputs, (strip + 1) * width_ - padding_, inputs, column};
}

Execution DenseSolver::Worthwhile(const Execution& execution) const {
  return rows_ >= kLeastRowsForThreads ? execution : Execution();
}

void DenseSolver::Assemble(const Operands& operands, Strips matrix,
                           const Execution& execution) const {
  execution.For(size_ / width_, [&](size_t index) {
    const size_t top = padding_ * width_;
    std::fill_n(matrix.strip(index), top, 0.0);
    const Pairs pairs = PairsOf(operands.inputs, index);
    const std::span strip(matrix.strip(index) + top, pairs.rows * width_);
    const double* sum = nullptr;
    for (const auto& [factor, strips] : matrices_) {
      AddMultiple(operands.arguments[factor], Square(strips.data()).strip(index) + top, sum, strip);
      sum = strip.data();
    }
    FillPairs(kernel_, operands.arguments, pairs, sum != nullptr, strip.data());
  });
  for (size_t row = 0; row < padding_; ++row) matrix.Diagonal(row) = 1;
  for (size_t row = 0; row < rows_; ++row)
    matrix.Diagonal(padding_ + row) += operands.variances[row];
}

DenseSolver::Factorization DenseSolver::Factor(const Operands& operands, Strips matrix,
                                               const Execution& execution) const {
  const FlushDenormals flush;
  Assemble(operands, matrix, execution);
  Workspace workspace(2 * rows_);
  const std::span<double> diagonal = workspace.Take(rows_);
  for (size_t row = 0; row < rows_; ++row) diagonal[row] = matrix.Diagonal(padding_ + row);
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
  const double log_value = (operands.log_det ? at_zero.log_value : 0) - 0.5 * Dot(a, a.data());
  if (adjoints == nullptr) return {log_value};

  SolveBackward(u, a);
  for (size_t row = 0; row < rows_; ++row) adjoints->residuals[row] = -a[padding_ + row];
  if (frozen() && !adjoints->all) return {log_value};
  // The adjoint is formed over the factor, which must last if it is frozen.
  const Buffer copy = frozen() ? Buffer(frozen_.size()) : Buffer();
  std::copy_n(frozen_.data(), copy.size(), copy.data());
  const Strips adjoint = frozen() ? Square(copy.data()) : u;
  LikelihoodAdjoint(adjoint, a, operands.log_det, threads);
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

  const size_t parts = GradientParts(rows_);
  const size_t count = operands.arguments.size();
  Workspace workspace(parts * count);
  const std::span<double> by_argument = workspace.TakeZeros(parts * count);
  // The first part adds straight to the result.
  adjoints.StartSums();
  std::vector<Inputs> by_input;
  if (adjoints.inputs != nullptr) by_input.resize(parts - 1, *adjoints.inputs);
  execution.For(parts, [&](size_t part) {
    const std::span<double> gradient = by_argument.subspan(part * count, count);
    Inputs* inputs = part == 0 || by_input.empty() ? adjoints.inputs : &by_input[part - 1];
    for (size_t index = part; index < size_ / width_; index += parts) {
      const size_t top = padding_ * width_;
      const Pairs pairs = PairsOf(operands.inputs, index);
      const std::span strip(adjoint.strip(index) + top, pairs.rows * width_);
      PullBackPairs(kernel_, operands.arguments, pairs, strip.data(), gradient, inputs);
      for (const auto& [factor, strips] : matrices_) {
        gradient[factor] += Dot(strip, Square(strips.data()).strip(index) + top);
      }
    }
  });

  const auto add = [](std::span<const double> part, std::span<double> sum) {
    std::ranges::transform(part, sum, sum.begin(), std::plus());
  };
  for (size_t part = 0; part < parts; ++part) {
    add(by_argument.subspan(part * count, count), adjoints.arguments);
  }
  for (const Inputs& part : by_input) {
    for (size_t d = 0; d < part.coordinates.size(); ++d) {
      add(part.coordinates[d], adjoints.inputs->coordinates[d]);
    }
    add(part.scales, adjoints.inputs->scales);
  }
}

}  // namespace steelyard::gp
