#include "core/terms/gaussian/gaussian_solver.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "core/base/text.h"
#include "core/gp/dense/dense_solver.h"
#include "core/gp/dense/spectral_solver.h"
#include "core/gp/diagonal_solver.h"
#include "core/gp/groups/grouped_solver.h"
#include "core/gp/linear/linear_solver.h"
#include "core/model/blocks.h"
#include "core/terms/gaussian/kernel_formula.h"
#include "core/terms/gaussian/separation.h"

namespace steelyard {
namespace {

using SolverPointer = std::unique_ptr<gp::Solver>;

// Two rows of one group that have the same inputs and no variance, if any do.
std::optional<std::pair<size_t, size_t>> FindTwins(const gp::Inputs& inputs,
                                                   std::span<const uint32_t> groups,
                                                   std::span<const double> variances) {
  std::vector<size_t> exact;
  for (size_t row = 0; row < variances.size(); ++row) {
    if (variances[row] == 0) exact.push_back(row);
  }
  const auto precedes = [&](size_t a, size_t b) {
    for (const std::vector<double>& coordinate : inputs.coordinates) {
      if (coordinate[a] != coordinate[b]) return coordinate[a] < coordinate[b];
    }
    return !groups.empty() && groups[a] < groups[b];
  };
  std::ranges::stable_sort(exact, precedes);
  const auto twin = std::ranges::adjacent_find(exact, std::not_fn(precedes));
  if (twin == exact.end()) return std::nullopt;
  return std::pair(twin[0], twin[1]);
}

// A fixed matrix, as the operands that give it, and the formula that it is multiplied by in K.
struct FixedSummand {
  NodeId factor;
  std::vector<double> arguments;
  std::vector<double> variances;
  // Where the solver's arguments have the factor.
  size_t index = 0;
};

// Writes K as a sum of at most two fixed matrices times formulas of parameters, if it can.
class FixedSummands {
 public:
  static std::vector<FixedSummand> Find(Graph& graph, const GaussianCovariance& k,
                                        const KeptRows& data) {
    FixedSummands found(graph, k, data);
    if (!found.AddArguments() || !found.AddVariance()) return {};
    return std::move(found.summands_);
  }

 private:
  FixedSummands(Graph& graph, const GaussianCovariance& k, const KeptRows& data)
      : graph_(graph), k_(k), data_(data), shapes_(k.arguments.size()) {}

  bool AddArguments() {
    std::vector<bool> is_linear(k_.arguments.size(), true);
    for (const gp::Product& product : k_.kernel.products) {
      for (const gp::Factor& factor : product.factors) {
        for (const size_t index : {factor.rate, factor.form}) {
          const std::optional<double> value = graph_.AsConstant(k_.arguments[index]);
          if (!value) return false;
          shapes_[index] = *value;
          is_linear[index] = false;
        }
      }
    }
    for (size_t i = 0; i < is_linear.size(); ++i) {
      if (!is_linear[i]) continue;
      const auto [summand, multiple] = SummandOf(k_.arguments[i]);
      if (summand == nullptr) return false;
      summand->arguments[i] = multiple;
    }
    return true;
  }

  bool AddVariance() {
    if (k_.variance == Graph::kZero) return true;
    const auto sum = Separate(graph_, k_.variance, /*to_columns=*/false);
    if (!sum) return false;
    for (const auto [factor, of_columns] : *sum) {
      const auto [summand, multiple] = SummandOf(factor);
      if (summand == nullptr) return false;
      const std::vector<double> values = EvaluateColumn(graph_, of_columns, data_.rows());
      for (size_t i = 0; i < values.size(); ++i) summand->variances[i] += multiple * values[i];
    }
    return true;
  }

  // The summand whose factor, times a constant, is `node`. Null if that would be a third.
  std::pair<FixedSummand*, double> SummandOf(NodeId node) {
    double multiple = 1;
    if (const std::optional<double> value = graph_.AsConstant(node)) {
      std::tie(multiple, node) = std::pair(*value, Graph::kOne);
    } else if (const Node& product = graph_[node]; product.op == Op::kMultiply) {
      for (const size_t side : {0, 1}) {
        const std::optional<double> constant = graph_.AsConstant(product.arguments[side]);
        if (constant) std::tie(multiple, node) = std::pair(*constant, product.arguments[1 - side]);
      }
    }
    const auto known = std::ranges::find(summands_, node, &FixedSummand::factor);
    if (known != summands_.end()) return {&*known, multiple};
    if (summands_.size() == 2) return {nullptr, 0};
    summands_.push_back({node, shapes_, std::vector<double>(data_.indices.size())});
    return {&summands_.back(), multiple};
  }

  Graph& graph_;
  const GaussianCovariance& k_;
  const KeptRows& data_;
  // The rates and forms, with 0 for each amplitude and factor.
  std::vector<double> shapes_;
  std::vector<FixedSummand> summands_;
};

class SolverChoice {
 public:
  SolverChoice(Graph& graph, GaussianCovariance& k, const KeptRows& data,
               const TermContext& context)
      : graph_(graph),
        k_(k),
        data_(data),
        context_(context),
        rows_(data.indices.size()),
        inputs_vary_(k.fixed_inputs.coordinates.size() != k.inputs.coordinates.size()),
        has_fixed_inputs_(!inputs_vary_ &&
                          !(k.inputs.scale && graph[*k.inputs.scale].varies_by_point())) {}

  absl::StatusOr<SolverPointer> Choose() {
    RETURN_IF_ERROR(ReadConstants());
    if (k_.matrices.empty() && k_.kernel.products.empty()) return Diagonal();
    RETURN_IF_ERROR(CheckTwins());
    SplitIntoGroups();
    const bool is_linear =
        k_.matrices.empty() &&
        gp::LinearSolver::CanSolve(k_.kernel, k_.inputs.coordinates.size()) &&
        (gp::LinearSolver::BeatsDense(k_.kernel, largest_) || largest_ > kMostRowsDenseByChoice);
    ASSIGN_OR_RETURN(SolverPointer solver, is_linear ? Linear() : Dense());
    if (!is_constant_) return solver;

    const std::vector<double> zeros(rows_);
    const gp::Operands operands{arguments_, zeros, variances_, k_.fixed_inputs};
    const size_t row = solver->LogLikelihood(operands, nullptr, context_.execution).singular_row;
    if (row == gp::Likelihood::kNoRow) return solver;
    return context_.key.Error(
        k_.matrices.empty() ? "" : Cat("with ", k_.matrices[0].matrix.name(), ", "),
        NotPositiveDefinite(Name(row)));
  }

 private:
  // Beyond this, the memory counts for more than the time.
  static constexpr size_t kMostRowsDenseByChoice = 2000;

  std::string Name(size_t row) const { return data_.Name(data_.indices[row]); }

  // Finds the numbers that are the same at every point.
  absl::Status ReadConstants() {
    for (const NodeId argument : k_.arguments) {
      if (const auto value = graph_.AsConstant(argument)) arguments_.push_back(*value);
    }
    if (!AllFinite(arguments_)) {
      return (context_.key / "kernel").Error("has a factor that is not a finite number");
    }
    if (graph_[k_.variance].varies_by_point()) return absl::OkStatus();
    is_constant_ = has_fixed_inputs_ && arguments_.size() == k_.arguments.size();
    variances_ = EvaluateColumn(graph_, k_.variance, data_.rows(), context_.execution);
    const auto bad =
        std::ranges::find_if(variances_, [](double v) { return !std::isfinite(v) || v < 0; });
    if (bad == variances_.end()) return absl::OkStatus();
    return (context_.key / "variance").Error("is ", *bad, " for ", Name(bad - variances_.begin()));
  }

  absl::Status CheckTwins() const {
    if (inputs_vary_ || !k_.matrices.empty()) return absl::OkStatus();
    const auto twins = FindTwins(k_.fixed_inputs, k_.groups, variances_);
    if (!twins) return absl::OkStatus();
    return context_.key.Error(
        Name(twins->first), " and ", data_.table->Locate(data_.indices[twins->second]),
        " have the same `x` and no variance, so the covariance is singular. Give the term a "
        "`variance`, or leave one of the rows out");
  }

  // Without `groups`, all rows are in one.
  void SplitIntoGroups() {
    const bool sorts =
        inputs_vary_ && gp::LinearSolver::CanSolve(k_.kernel, k_.inputs.coordinates.size());
    groups_.resize(k_.groups.empty() ? 1 : std::ranges::max(k_.groups) + 1);
    for (const uint32_t row :
         sorts ? OrderOfFewRuns(graph_, k_.inputs.coordinates[0], data_) : gp::AllRows(rows_)) {
      groups_[k_.groups.empty() ? 0 : k_.groups[row]].push_back(row);
    }
    for (const std::vector<uint32_t>& group : groups_) largest_ = std::max(largest_, group.size());
  }

  absl::StatusOr<SolverPointer> Diagonal() const {
    if (const auto zero = std::ranges::find(variances_, 0); zero != variances_.end()) {
      return (context_.key / "variance").Error("is 0 for ", Name(zero - variances_.begin()));
    }
    return std::make_unique<gp::DiagonalSolver>();
  }

  absl::StatusOr<SolverPointer> Linear() {
    if (groups_.size() > 1) {
      return gp::MakeLinearGroups(k_.kernel, std::move(groups_),
                                  inputs_vary_ ? nullptr : &k_.fixed_inputs);
    }
    if (inputs_vary_)
      return std::make_unique<gp::LinearSolver>(k_.kernel, std::move(groups_.front()));
    return std::make_unique<gp::LinearSolver>(k_.kernel, k_.fixed_inputs);
  }

  // With `held` matrices for each group, and `borrowed` more for the largest.
  double DenseBytes(size_t held, size_t borrowed) const {
    double bytes = borrowed * gp::DenseSolver::MatrixBytes(largest_);
    for (const std::vector<uint32_t>& group : groups_) {
      bytes += held * gp::DenseSolver::MatrixBytes(group.size());
    }
    return bytes;
  }

  absl::Status CheckDenseMemory() const {
    const double bytes = is_constant_ ? DenseBytes(1, 0) : DenseBytes(k_.matrices.size(), 1);
    if (bytes <= static_cast<double>(context_.limits.bytes)) return absl::OkStatus();
    return OverLimit(context_.key.place(), ": a dense covariance of ", largest_, " rows needs ",
                     FormatBytes(bytes), ", but only ", FormatBytes(context_.limits.bytes),
                     " may be used. With one input `x` and no `covariance`, sums and products of ",
                     LinearTimeKernelNames(), " run in linear time and memory, up to ",
                     gp::kMostStates, " states");
  }

  absl::Status CheckMatrices() const {
    for (const CovarianceSummand& summand : k_.matrices) {
      RETURN_IF_ERROR(summand.matrix.CheckIndependent(k_.groups));
    }
    // One summand among several may well be indefinite, as a matrix of cross terms is. A constant K
    // without a kernel gets a stricter check.
    if (k_.matrices.size() != 1 || k_.matrices[0].factor != Graph::kOne ||
        (is_constant_ && k_.kernel.products.empty())) {
      return absl::OkStatus();
    }
    return k_.matrices[0].matrix.CheckSemidefinite(variances_, context_.execution);
  }

  void PrepareToDiagonalise() {
    const double bytes = DenseBytes(k_.matrices.size() + 1, gp::SpectralSolver::kWorkMatrices);
    if (is_constant_ || !has_fixed_inputs_ || bytes > static_cast<double>(context_.limits.bytes))
      return;
    summands_ = FixedSummands::Find(graph_, k_, data_);
    // The part without parameters is the likelier to be positive definite.
    std::ranges::sort(summands_, {},
                      [](const FixedSummand& one) { return one.factor != Graph::kOne; });
    // The same matrix, times nothing, stands for the second.
    if (summands_.size() == 1) {
      summands_.push_back(summands_.front());
      summands_.back().factor = Graph::kZero;
    }
    for (FixedSummand& summand : summands_) {
      summand.index = k_.arguments.size();
      k_.arguments.push_back(summand.factor);
    }
  }

  absl::StatusOr<SolverPointer> Dense() {
    RETURN_IF_ERROR(CheckDenseMemory());
    RETURN_IF_ERROR(CheckMatrices());
    first_factor_ = k_.arguments.size() - k_.matrices.size();
    PrepareToDiagonalise();
    if (groups_.size() == 1) return DenseOfGroup(gp::AllRows(rows_));
    return gp::MakeDenseGroups(k_.kernel, std::move(groups_), /*abreast=*/k_.matrices.empty(),
                               [&](std::span<const uint32_t> rows) { return DenseOfGroup(rows); });
  }

  SolverPointer DenseOfGroup(std::span<const uint32_t> rows) const {
    auto dense =
        std::make_unique<gp::DenseSolver>(k_.kernel, rows.size(), k_.inputs.coordinates.size());
    for (size_t m = 0; m < k_.matrices.size(); ++m) {
      dense->AddMatrix(first_factor_ + m,
                       [&](size_t i, size_t j) { return k_.matrices[m].matrix(rows[i], rows[j]); });
    }
    const gp::Inputs inputs = k_.fixed_inputs.Select(rows);
    // A singular K is found when the solver is tried.
    if (is_constant_)
      dense->Freeze({arguments_, {}, gp::Gather(variances_, rows), inputs}, context_.execution);
    if (summands_.empty() || rows.size() > gp::SpectralSolver::kMostRows ||
        context_.execution.stopped())
      return dense;
    std::array<gp::SpectralSolver::Summand, 2> matrices;
    std::ranges::transform(summands_, matrices.begin(), [&](const FixedSummand& summand) {
      const std::vector<double> variances = gp::Gather(summand.variances, rows);
      return gp::SpectralSolver::Summand{
          summand.index, dense->Covariance({summand.arguments, {}, variances, inputs})};
    });
    return gp::SpectralSolver::Make(std::move(dense), rows.size(), std::move(matrices));
  }

  Graph& graph_;
  GaussianCovariance& k_;
  const KeptRows& data_;
  const TermContext& context_;
  size_t rows_;
  // Parameters change the coordinates.
  bool inputs_vary_;
  // They change neither the coordinates nor the scales.
  bool has_fixed_inputs_;
  // They change nothing in K.
  bool is_constant_ = false;
  // Complete if K is constant.
  std::vector<double> arguments_;
  // Empty if they depend on parameters.
  std::vector<double> variances_;
  gp::Groups groups_;
  size_t largest_ = 0;
  // The argument that multiplies the first matrix.
  size_t first_factor_ = 0;
  // Two, or none.
  std::vector<FixedSummand> summands_;
};

}  // namespace

absl::StatusOr<SolverPointer> ChooseGaussianSolver(Graph& graph, GaussianCovariance& covariance,
                                                   const KeptRows& data,
                                                   const TermContext& context) {
  return SolverChoice(graph, covariance, data, context).Choose();
}

std::string NotPositiveDefinite(const std::string& row) {
  return Cat("the covariance is not positive definite: the other rows leave no variance to ", row);
}

}  // namespace steelyard
