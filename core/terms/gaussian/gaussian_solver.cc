#include "core/terms/gaussian/gaussian_solver.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "core/base/text.h"
#include "core/gp/dense/dense_solver.h"
#include "core/gp/diagonal_solver.h"
#include "core/gp/linear/linear_solver.h"
#include "core/terms/gaussian/gaussian_covariance.h"
#include "core/terms/gaussian/gaussian_term.h"

namespace steelyard {
namespace {

// Two rows that have the same inputs and no variance, if any do.
std::optional<std::pair<size_t, size_t>> FindTwins(const gp::Inputs& inputs,
                                                   std::span<const double> variances) {
  std::vector<size_t> exact;
  for (size_t row = 0; row < variances.size(); ++row) {
    if (variances[row] == 0) exact.push_back(row);
  }
  const auto precedes = [&](size_t a, size_t b) {
    for (const std::vector<double>& coordinate : inputs.coordinates) {
      if (coordinate[a] != coordinate[b]) return coordinate[a] < coordinate[b];
    }
    return false;
  };
  std::ranges::stable_sort(exact, precedes);
  const auto twin = std::ranges::adjacent_find(exact, std::not_fn(precedes));
  if (twin == exact.end()) return std::nullopt;
  return std::pair(twin[0], twin[1]);
}

class SolverChoice {
 public:
  SolverChoice(const v1::GaussianTerm& spec, const KeptRows& data, const gp::Kernel& kernel,
               const TermContext& context)
      : spec_(spec), data_(data), kernel_(kernel), context_(context), rows_(data.indices.size()) {}

  // Finds the numbers that are the same at every point.
  absl::Status ReadConstants(const Graph& graph, std::span<const NodeId> arguments,
                             NodeId variance) {
    for (const NodeId argument : arguments) {
      if (const auto value = graph.AsConstant(argument)) arguments_.push_back(*value);
    }
    is_constant_ = arguments_.size() == arguments.size() && !graph[variance].varies_by_point();
    if (is_constant_ && !kernel_.Admits(arguments_)) {
      return (context_.key / "kernel").Error("has a factor that is not a finite number");
    }
    if (graph[variance].varies_by_point()) return absl::OkStatus();
    variances_ = EvaluateColumn(graph, variance, data_.rows(), context_.execution);
    const auto bad =
        std::ranges::find_if(variances_, [](double v) { return !std::isfinite(v) || v < 0; });
    if (bad == variances_.end()) return absl::OkStatus();
    return (context_.key / "variance").Error("is ", *bad, " for ", Name(bad - variances_.begin()));
  }

  absl::StatusOr<GaussianSolver> Choose(gp::Inputs inputs) const {
    if (!spec_.covariance().empty()) return Dense(std::move(inputs));
    if (kernel_.products.empty()) return Diagonal();
    if (const auto twins = FindTwins(inputs, variances_)) {
      return context_.key.Error(
          Name(twins->first), " and ", data_.table->Locate(data_.indices[twins->second]),
          " have the same `x` and no variance, so the covariance is singular. Give the term a "
          "`variance`, or leave one of the rows out");
    }
    if (!gp::LinearSolver::CanSolve(kernel_, inputs) ||
        (!gp::LinearSolver::BeatsDense(kernel_, rows_) && rows_ <= kMostRowsDenseByChoice)) {
      return Dense(std::move(inputs));
    }
    GaussianSolver chosen{std::make_unique<gp::LinearSolver>(kernel_, std::move(inputs))};
    if (is_constant_) {
      const std::vector<double> zeros(rows_);
      const gp::Operands operands{arguments_, zeros, variances_};
      RETURN_IF_ERROR(CheckRow(
          chosen.solver->LogLikelihood(operands, nullptr, context_.execution).singular_row));
    }
    return chosen;
  }

 private:
  // Beyond this, the memory counts for more than the time.
  static constexpr size_t kMostRowsDenseByChoice = 2000;

  std::string Name(size_t row) const { return data_.Name(data_.indices[row]); }

  absl::Status CheckRow(size_t singular_row) const {
    if (singular_row == gp::Likelihood::kNoRow) return absl::OkStatus();
    const std::string with =
        spec_.covariance().empty() ? "" : Cat("with the matrix ", Quoted(spec_.covariance()), ", ");
    return context_.key.Error(with, NotPositiveDefinite(Name(singular_row)));
  }

  absl::StatusOr<GaussianSolver> Diagonal() const {
    if (const auto zero = std::ranges::find(variances_, 0); zero != variances_.end()) {
      return (context_.key / "variance").Error("is 0 for ", Name(zero - variances_.begin()));
    }
    return GaussianSolver{std::make_unique<gp::DiagonalSolver>()};
  }

  absl::Status CheckDenseMemory() const {
    const int matrices = spec_.covariance().empty() || is_constant_ ? 1 : 2;
    const double bytes = matrices * gp::DenseSolver::MatrixBytes(rows_);
    if (bytes <= static_cast<double>(context_.limits.bytes)) return absl::OkStatus();
    return OverLimit(context_.key.place(), ": a dense covariance of ", rows_, " rows needs ",
                     FormatBytes(bytes), ", but only ", FormatBytes(context_.limits.bytes),
                     " may be used. With one input `x` and no `covariance`, sums and products of ",
                     LinearTimeKernelNames(), " run in linear time and memory, up to ",
                     gp::kMostStates, " states");
  }

  absl::StatusOr<GaussianSolver> Dense(gp::Inputs inputs) const {
    RETURN_IF_ERROR(CheckDenseMemory());
    auto solver = std::make_unique<gp::DenseSolver>(kernel_, std::move(inputs));
    std::vector<double> diagonal;
    if (!spec_.covariance().empty()) {
      ASSIGN_OR_RETURN(const FixedCovariance matrix,
                       FixedCovariance::Read(spec_.covariance(), data_, context_));
      // A constant K without a kernel gets a stricter check below.
      if (!is_constant_ || !kernel_.products.empty()) {
        RETURN_IF_ERROR(matrix.CheckSemidefinite(variances_, context_.execution));
      }
      solver->SetFixedMatrix(matrix);
      for (size_t row = 0; row < rows_; ++row) diagonal.push_back(matrix(row, row));
    }
    if (is_constant_) {
      RETURN_IF_ERROR(CheckRow(solver->Freeze({arguments_, {}, variances_}, context_.execution)));
    }
    return GaussianSolver{std::move(solver), std::move(diagonal)};
  }

  const v1::GaussianTerm& spec_;
  const KeptRows& data_;
  const gp::Kernel& kernel_;
  const TermContext& context_;
  size_t rows_;
  // All of K is.
  bool is_constant_ = false;
  // Complete if K is constant.
  std::vector<double> arguments_;
  // Empty if they depend on parameters.
  std::vector<double> variances_;
};

}  // namespace

absl::StatusOr<GaussianSolver> ChooseGaussianSolver(const v1::GaussianTerm& spec,
                                                    const KeptRows& data, const Graph& graph,
                                                    const BoundKernel& kernel, NodeId variance,
                                                    const TermContext& context) {
  ASSIGN_OR_RETURN(gp::Inputs inputs, GaussianInputs(spec, data, context, context.execution));
  SolverChoice choice(spec, data, kernel.kernel, context);
  RETURN_IF_ERROR(choice.ReadConstants(graph, kernel.arguments, variance));
  return choice.Choose(std::move(inputs));
}

std::string NotPositiveDefinite(const std::string& row) {
  return Cat("the covariance is not positive definite: the other rows leave no variance to ", row);
}

}  // namespace steelyard
