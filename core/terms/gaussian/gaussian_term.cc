#include "core/terms/gaussian/gaussian_term.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include <numbers>
#include "core/base/text.h"
#include "core/gp/workspace.h"
#include "core/model/blocks.h"
#include "core/terms/gaussian/gaussian_solver.h"

namespace steelyard {
namespace {

// A formula of columns alone, whose values are all finite.
absl::StatusOr<std::vector<double>> FiniteValues(const KeptRows& rows, const Key& key,
                                                 const std::string& formula, const Scope& scope,
                                                 std::string_view role,
                                                 const Execution& execution) {
  ASSIGN_OR_RETURN(std::vector<double> values, rows.Evaluate(key, formula, scope, role, execution));
  const auto bad = std::ranges::find_if(values, [](double value) { return std::isinf(value); });
  if (bad == values.end()) return values;
  return key.Error("is ", *bad, " for ", rows.Name(rows.indices[bad - values.begin()]));
}

}  // namespace

class GaussianTerm::Mapped {
 public:
  Mapped(const GaussianTerm& term, std::span<const double> point, bool with_gradient,
         const Execution& execution)
      : term_(term),
        rows_(term.rows()),
        blocks_(DivideUp(rows_, RowsOfABlock(rows_))),
        workspace_(term.WorkSize()),
        arguments_(workspace_.Take(term.kernel_.arguments.size())),
        residuals_(workspace_.Take(rows_)),
        variances_(workspace_.Take(rows_)),
        at_(term.of_rows_, point, with_gradient),
        kernel_state_(term.arguments_.Evaluate(point, arguments_)) {
    execution.For(blocks_, [&](size_t block) {
      RowFunction::Tiles tiles(at_);
      ForEachTileOfBlock(block, rows_, [&](size_t first, size_t count) {
        tiles.Forward(first, count);
        std::copy_n(tiles.output(0), count, &residuals_[first]);
        std::copy_n(tiles.output(1), count, &variances_[first]);
        const auto is_unsound = [](double variance) {
          return variance < 0 || variance == kInfinity;
        };
        if (std::ranges::any_of(variances_.subspan(first, count), is_unsound)) unsound_ = true;
        return true;
      });
    });
  }

  gp::Operands operands() const { return {arguments_, residuals_, variances_}; }
  bool Solvable() const { return !unsound_ && term_.kernel_.kernel.Admits(arguments_); }

  // Returns the log-likelihood, and uses up the operands.
  double AddGradient(double weight, std::span<double> gradient, const Execution& execution) {
    const gp::Adjoints adjoints{workspace_.TakeZeros(arguments_.size()), residuals_, variances_};
    const double value = term_.solver_->LogLikelihood(operands(), &adjoints, execution).log_value;
    if (!std::isfinite(value)) return value;
    const auto pull_back = [&](size_t block, std::span<double> totals) {
      RowFunction::Tiles tiles(at_);
      ForEachTileOfBlock(block, rows_, [&](size_t first, size_t count) {
        tiles.Forward(first, count);
        std::copy_n(&adjoints.residuals[first], count, tiles.seed(0));
        std::copy_n(&adjoints.variances[first], count, tiles.seed(1));
        tiles.Backward(totals.data());
        return true;
      });
      return true;
    };
    const BlockSums sums(blocks_, term_.of_rows_.totals(), execution, pull_back);
    at_.AddGradient(sums.Fold(), weight, gradient);
    for (double& adjoint : adjoints.arguments) adjoint *= weight;
    term_.arguments_.AddGradient(kernel_state_, adjoints.arguments, gradient);
    return value;
  }

 private:
  const GaussianTerm& term_;
  size_t rows_;
  size_t blocks_;
  gp::Workspace workspace_;
  std::span<double> arguments_;
  std::span<double> residuals_;
  std::span<double> variances_;
  RowFunction::Point at_;
  ScalarProgram::Values kernel_state_;
  std::atomic<bool> unsound_ = false;
};

absl::StatusOr<gp::Inputs> GaussianInputs(const v1::GaussianTerm& spec, const KeptRows& rows,
                                          const TermScope& term, const Execution& execution) {
  // Far more than data could constrain a kernel in.
  constexpr int kMostDimensions = 100;
  const Key& key = term.key;
  if (spec.x_size() > kMostDimensions) {
    return OverLimit((key / "x").place(), ": a kernel may have at most ", kMostDimensions,
                     " inputs");
  }
  gp::Inputs inputs{rows.indices.size()};
  for (int i = 0; i < spec.x_size(); ++i) {
    ASSIGN_OR_RETURN(
        inputs.coordinates.emplace_back(),
        FiniteValues(rows, (key / "x")[i], spec.x(i), term.scope, "an input", execution));
  }
  return inputs;
}

absl::StatusOr<std::unique_ptr<Term>> GaussianTerm::Make(const v1::TermSpec& term_spec,
                                                         const TermContext& context) {
  const v1::GaussianTerm& spec = term_spec.gaussian();
  const Key& key = context.key;
  if (spec.variance().empty() && spec.kernel().empty() && spec.covariance().empty()) {
    return key.Error("needs at least one of `variance`, `kernel` and `covariance`");
  }
  if (!spec.kernel().empty() && spec.x().empty()) {
    return (key / "kernel").Error("needs `x`, the list of its inputs, as in x = [\"time\"]");
  }
  ASSIGN_OR_RETURN(const KeptRows* data, context.Load("data", spec.data()));
  std::unique_ptr<GaussianTerm> term(new GaussianTerm(spec, context, *data));

  // A parameter in y would need the Jacobian of y. In the mean it needs none.
  RETURN_IF_ERROR(FiniteValues(*data, key / "y", spec.y(), context.scope, "unlike `mean`, `y`",
                               context.execution)
                      .status());
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId y, context.Bind(graph, "y", spec.y(), data));
  ASSIGN_OR_RETURN(const NodeId mean, context.Bind(graph, "mean", spec.mean(), data));
  ASSIGN_OR_RETURN(const NodeId variance, context.Bind(graph, "variance", VarianceOf(spec), data));
  const NodeId residual = graph.Subtract(y, mean);
  if (!spec.kernel().empty()) {
    ASSIGN_OR_RETURN(const Formula formula, (key / "kernel").Parse(spec.kernel()));
    Binder binder = data->MakeBinder(graph, context.scope);
    ASSIGN_OR_RETURN(term->kernel_, BindKernel(formula, context.scope, binder));
  }
  ASSIGN_OR_RETURN(GaussianSolver chosen,
                   ChooseGaussianSolver(spec, *data, graph, term->kernel_, variance, context));
  term->solver_ = std::move(chosen.solver);
  term->fixed_variances_ = std::move(chosen.fixed_variances);

  absl::StatusOr<ScalarFunction> arguments =
      ScalarFunction::WithGradient(graph, term->kernel_.arguments);
  RETURN_IF_ERROR(At((key / "kernel").place(), arguments.status()));
  term->arguments_ = *std::move(arguments);
  ASSIGN_OR_RETURN(term->of_rows_,
                   context.Stage(std::move(graph), std::array{residual, variance}, data->rows()));
  if (const size_t bytes = term->bytes() + term->evaluation_bytes(); bytes > context.limits.bytes) {
    return OverLimit(key.place(), ": needs ", FormatBytes(bytes), ", but only ",
                     FormatBytes(context.limits.bytes), " may be used");
  }

  context.info.set_data_rows(data->indices.size());
  context.info.set_solver(term->solver_->name());
  return term;
}

double GaussianTerm::Evaluate(std::span<const double> point, double weight,
                              std::span<double> gradient, const Execution& execution) const {
  Mapped mapped(*this, point, !gradient.empty(), execution);
  if (execution.stopped() || !mapped.Solvable()) return -kInfinity;
  if (!gradient.empty()) return mapped.AddGradient(weight, gradient, execution);
  return solver_->LogLikelihood(mapped.operands(), nullptr, execution).log_value;
}

// Given the others, a row is normal with precision P_ii and residual (P r)_i / P_ii, where P =
// K^-1.
std::vector<double> GaussianTerm::Pointwise(std::span<const double> point,
                                            const Execution& execution) const {
  const Mapped mapped(*this, point, false, execution);
  std::vector<double> values(rows(), -kInfinity);
  if (execution.stopped() || !mapped.Solvable()) return values;
  gp::Operands operands = mapped.operands();
  std::vector<double> by_argument(operands.arguments.size());
  std::vector<double> by_residual(rows());
  std::vector<double> by_variance(rows());
  const gp::Adjoints at_data{by_argument, by_residual, by_variance};
  if (!std::isfinite(solver_->LogLikelihood(operands, &at_data, execution).log_value))
    return values;

  // With no residuals, the adjoint of a variance is -P_ii / 2.
  std::vector<double> zeros(rows());
  operands.residuals = zeros;
  const gp::Adjoints at_zero{by_argument, zeros, by_variance, /*all=*/true};
  solver_->LogLikelihood(operands, &at_zero, execution);
  for (size_t i = 0; i < rows(); ++i) {
    const double precision = -2 * by_variance[i];
    values[i] = 0.5 * (std::log(precision / (2 * std::numbers::pi)) -
                       by_residual[i] * by_residual[i] / precision);
  }
  return values;
}

absl::StatusOr<std::vector<double>> GaussianTerm::WhitenedResiduals(
    std::span<const double> point, const Execution& execution) const {
  const Mapped mapped(*this, point, false, execution);
  RETURN_IF_ERROR(execution.status());
  std::vector<double> white(rows());
  const bool solved = mapped.Solvable() && solver_->Whiten(mapped.operands(), white, execution);
  RETURN_IF_ERROR(execution.status());
  if (solved && AllFinite(white)) return white;
  return BadInput(Explain(point));
}

std::string GaussianTerm::Explain(std::span<const double> point) const {
  const Mapped mapped(*this, point, false, {});
  const gp::Operands operands = mapped.operands();
  if (!kernel_.kernel.Admits(operands.arguments)) {
    return "an argument of the kernel is out of range: scales, periods and the like must be "
           "positive";
  }
  for (size_t i = 0; i < rows(); ++i) {
    if (const double residual = operands.residuals[i]; !std::isfinite(residual)) {
      return Cat("mean is ", -residual, " for ", Name(i));
    }
    if (const double variance = operands.variances[i]; !std::isfinite(variance) || variance < 0) {
      return Cat("variance is ", variance, " for ", Name(i));
    }
  }
  const size_t row = solver_->LogLikelihood(operands, nullptr, {}).singular_row;
  if (row == gp::Likelihood::kNoRow) return "the log-likelihood overflows";
  return NotPositiveDefinite(Name(row));
}

size_t GaussianTerm::cost() const {
  // A row of a Gaussian process costs at least as much as this many of a formula.
  constexpr size_t kRowsOfAFormula = 30;
  return kRowsOfAFormula * rows();
}

size_t GaussianTerm::bytes() const {
  return of_rows_.bytes() + solver_->bytes() + rows() * sizeof(uint32_t) +
         fixed_variances_.size() * sizeof(double);
}

size_t GaussianTerm::evaluation_bytes() const {
  return solver_->evaluation_bytes() + WorkSize() * sizeof(double);
}

absl::StatusOr<gp::Conditional> GaussianTerm::Condition(std::span<const double> point,
                                                        const gp::Query& query,
                                                        const Execution& execution) const {
  const Mapped mapped(*this, point, false, execution);
  RETURN_IF_ERROR(execution.status());
  if (!mapped.Solvable()) return BadInput(Explain(point));
  for (const gp::Product& product : kernel_.kernel.products) {
    if (mapped.operands().arguments[product.amplitude] >= 0) continue;
    return BadInput("the kernel's summand ", Quoted(kernel_.component_names[product.component]),
                    " is negative, so no process has it as its covariance");
  }
  gp::Conditional process = solver_->Condition(mapped.operands(), query, execution);
  RETURN_IF_ERROR(execution.status());
  if (std::ranges::all_of(process.means, [](double mean) { return std::isfinite(mean); }))
    return process;
  return BadInput(Explain(point));
}

}  // namespace steelyard
