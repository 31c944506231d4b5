#include "core/terms/gaussian/gaussian_term.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numbers>

#include "absl/container/inlined_vector.h"
#include "core/base/text.h"
#include "core/gp/workspace.h"
#include "core/model/blocks.h"
#include "core/terms/gaussian/gaussian_solver.h"

namespace steelyard {

// The formulas of a term at one point: the operands of its solver, and the way back from their
// adjoints.
class GaussianTerm::AtPoint {
 public:
  AtPoint(const GaussianTerm& term, std::span<const double> point, bool with_gradient,
          const Execution& execution)
      : term_(term),
        rows_(term.rows()),
        blocks_(DivideUp(rows_, RowsOfABlock(rows_, term.of_rows_.totals()))),
        workspace_(term.WorkSize()),
        arguments_(workspace_.Take(term.argument_count_)),
        residuals_(workspace_.Take(rows_)),
        variances_(workspace_.Take(rows_)),
        at_(term.of_rows_, point, with_gradient),
        argument_state_(term.arguments_.Evaluate(point, arguments_)) {
    if (inputs_vary()) inputs_ = term.fixed_inputs_;
    const Outputs outputs = MakeRoom(inputs_);
    execution.For(blocks_, [&](size_t block) {
      RowFunction::Tiles tiles(at_, /*backward=*/false);
      ForEachTileOfBlock(block, rows_, term_.of_rows_.totals(), [&](size_t first, size_t count) {
        tiles.Forward(first, count);
        for (size_t i = 0; i < outputs.size(); ++i) {
          std::copy_n(tiles.output(i), count, outputs[i] + first);
          if (i >= kFirstInput && !AllFinite({outputs[i] + first, count})) unsound_ = true;
        }
        const auto is_unsound = [](double variance) {
          return variance < 0 || variance == kInfinity;
        };
        if (std::ranges::any_of(variances_.subspan(first, count), is_unsound)) unsound_ = true;
        return true;
      });
    });
  }

  gp::Operands operands() const {
    return {arguments_, residuals_, variances_, inputs_vary() ? inputs_ : term_.fixed_inputs_,
            term_.has_log_det()};
  }
  bool Solvable() const { return !unsound_ && term_.kernel_.kernel.Admits(arguments_); }

  // Returns the log-likelihood, and uses up the operands.
  double AddGradient(double weight, std::span<double> gradient, const Execution& execution) {
    gp::Inputs by_input;
    const Outputs seeds = MakeRoom(by_input);
    const gp::Adjoints adjoints{workspace_.TakeZeros(arguments_.size()), residuals_, variances_,
                                inputs_vary() ? &by_input : nullptr};
    const double value = term_.solver_->LogLikelihood(operands(), &adjoints, execution).log_value;
    if (!std::isfinite(value)) return value;
    const auto pull_back = [&](size_t block, std::span<double> totals) {
      RowFunction::Tiles tiles(at_);
      ForEachTileOfBlock(block, rows_, term_.of_rows_.totals(), [&](size_t first, size_t count) {
        tiles.Forward(first, count);
        for (size_t i = 0; i < seeds.size(); ++i)
          std::copy_n(seeds[i] + first, count, tiles.seed(i));
        tiles.Backward(totals.data());
        return true;
      });
      return true;
    };
    const BlockSums sums(blocks_, term_.of_rows_.totals(), execution, pull_back);
    at_.AddGradient(sums.Fold(), weight, gradient);
    for (double& adjoint : adjoints.arguments) adjoint *= weight;
    term_.arguments_.AddGradient(argument_state_, adjoints.arguments, gradient);
    return value;
  }

 private:
  // Where each output of the rows' formulas is kept.
  using Outputs = absl::InlinedVector<double*, 4>;
  static constexpr size_t kFirstInput = 2;

  bool inputs_vary() const { return term_.coordinates_vary_ || term_.scales_vary_; }

  // Gives `inputs` room for those that parameters change.
  Outputs MakeRoom(gp::Inputs& inputs) const {
    Outputs outputs = {residuals_.data(), variances_.data()};
    for (size_t d = 0; term_.coordinates_vary_ && d < term_.kernel_.inputs.size(); ++d) {
      outputs.push_back(inputs.coordinates.emplace_back(rows_).data());
    }
    if (term_.scales_vary_) {
      inputs.scales.resize(rows_);
      outputs.push_back(inputs.scales.data());
    }
    return outputs;
  }

  const GaussianTerm& term_;
  size_t rows_;
  size_t blocks_;
  gp::Workspace workspace_;
  std::span<double> arguments_;
  std::span<double> residuals_;
  std::span<double> variances_;
  // Empty unless parameters change them.
  gp::Inputs inputs_;
  RowFunction::Point at_;
  ScalarProgram::Values argument_state_;
  std::atomic<bool> unsound_ = false;
};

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
  if (spec.kernel().empty() && !spec.scale().empty()) {
    return (key / "scale").Error("multiplies the kernel, but the term has no `kernel`");
  }
  ASSIGN_OR_RETURN(const KeptRows* data, context.Load("data", spec.data()));
  // A parameter in y would need the Jacobian of y. In the mean it needs none.
  ASSIGN_OR_RETURN(
      const std::vector<double> y,
      data->Evaluate(key / "y", spec.y(), context.scope, "unlike `mean`, `y`", context.execution));
  RETURN_IF_ERROR(CheckFinite(y, *data, key / "y"));

  std::unique_ptr<GaussianTerm> term(new GaussianTerm(spec, context, *data));
  RETURN_IF_ERROR(term->Build(context));
  if (const size_t bytes = term->bytes() + term->evaluation_bytes(); bytes > context.limits.bytes) {
    return OverLimit(key.place(), ": needs ", FormatBytes(bytes), ", but only ",
                     FormatBytes(context.limits.bytes), " may be used");
  }
  context.info.set_data_rows(data->indices.size());
  context.info.set_solver(term->solver_->name());
  return term;
}

absl::Status GaussianTerm::Build(const TermContext& context) {
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId y, context.Bind(graph, "y", spec_.y(), &data_));
  ASSIGN_OR_RETURN(const NodeId mean, context.Bind(graph, "mean", spec_.mean(), &data_));
  ASSIGN_OR_RETURN(const NodeId variance,
                   context.Bind(graph, "variance", VarianceOf(spec_), &data_));
  ASSIGN_OR_RETURN(const BoundInputs inputs,
                   BindInputs(graph, spec_, data_, context, context.execution));
  if (!spec_.kernel().empty()) {
    ASSIGN_OR_RETURN(const Formula formula, (context.key / "kernel").Parse(spec_.kernel()));
    ASSIGN_OR_RETURN(kernel_, BindKernel(graph, formula, inputs.coordinates, context.scope, data_));
  }
  if (!spec_.groups().empty()) {
    ASSIGN_OR_RETURN(Levels levels, FindGroups(spec_, {{&data_}}, context, context.execution));
    groups_ = std::move(levels.of_rows.front());
  }

  GaussianCovariance k{
      variance,          kernel_.kernel, {.scale = inputs.scale}, fixed_inputs_, {},
      kernel_.arguments, groups_};
  for (const size_t input : kernel_.inputs)
    k.inputs.coordinates.push_back(inputs.coordinates[input]);
  std::vector<NodeId> outputs = {graph.Subtract(y, mean), variance};
  SplitInputs(graph, k.inputs, outputs, context.execution);
  if (!spec_.covariance().empty()) {
    ASSIGN_OR_RETURN(k.matrices, BindCovariance(graph, spec_.covariance(), data_, context));
  }
  for (const auto& [factor, matrix] : k.matrices) {
    diagonals_.push_back({k.arguments.size(), {}});
    for (size_t row = 0; row < rows(); ++row) diagonals_.back().values.push_back(matrix(row, row));
    k.arguments.push_back(factor);
  }
  RETURN_IF_ERROR(context.execution.status());
  ASSIGN_OR_RETURN(solver_, ChooseGaussianSolver(graph, k, data_, context));

  absl::StatusOr<ScalarFunction> arguments = ScalarFunction::WithGradient(graph, k.arguments);
  RETURN_IF_ERROR(At((context.key / (spec_.kernel().empty() ? "covariance" : "kernel")).place(),
                     arguments.status()));
  arguments_ = *std::move(arguments);
  argument_count_ = k.arguments.size();
  ASSIGN_OR_RETURN(of_rows_, context.Stage(std::move(graph), outputs, data_.rows()));
  return absl::OkStatus();
}

void GaussianTerm::SplitInputs(const Graph& graph, const BoundInputs& inputs,
                               std::vector<NodeId>& outputs, const Execution& execution) {
  const auto varies = [&](NodeId node) { return graph[node].varies_by_point(); };
  fixed_inputs_.rows = rows();
  coordinates_vary_ = std::ranges::any_of(inputs.coordinates, varies);
  for (const NodeId node : inputs.coordinates) {
    if (coordinates_vary_) {
      outputs.push_back(node);
    } else {
      fixed_inputs_.coordinates.push_back(EvaluateColumn(graph, node, data_.rows(), execution));
    }
  }
  if (!inputs.scale) return;
  scales_vary_ = varies(*inputs.scale);
  if (scales_vary_) {
    outputs.push_back(*inputs.scale);
  } else {
    fixed_inputs_.scales = EvaluateColumn(graph, *inputs.scale, data_.rows(), execution);
  }
}

double GaussianTerm::Evaluate(std::span<const double> point, double weight,
                              std::span<double> gradient, const Execution& execution) const {
  AtPoint at(*this, point, !gradient.empty(), execution);
  if (execution.stopped() || !at.Solvable()) return -kInfinity;
  if (!gradient.empty()) return at.AddGradient(weight, gradient, execution);
  return solver_->LogLikelihood(at.operands(), nullptr, execution).log_value;
}

// Given the others, a row is normal with precision P_ii and residual (P r)_i / P_ii, where P =
// K^-1.
std::vector<double> GaussianTerm::Pointwise(std::span<const double> point,
                                            const Execution& execution) const {
  const AtPoint at(*this, point, false, execution);
  std::vector<double> values(rows(), -kInfinity);
  if (execution.stopped() || !at.Solvable()) return values;
  gp::Operands operands = at.operands();
  std::vector<double> by_argument(operands.arguments.size());
  std::vector<double> by_residual(rows());
  std::vector<double> by_variance(rows());
  const gp::Adjoints at_data{by_argument, by_residual, by_variance};
  if (!std::isfinite(solver_->LogLikelihood(operands, &at_data, execution).log_value))
    return values;

  // With no residuals, the adjoint of a variance is -P_ii / 2.
  std::vector<double> zeros(rows());
  operands.residuals = zeros;
  operands.log_det = true;
  const gp::Adjoints at_zero{by_argument, zeros, by_variance, nullptr, /*all=*/true};
  solver_->LogLikelihood(operands, &at_zero, execution);
  for (size_t i = 0; i < rows(); ++i) {
    const double precision = -2 * by_variance[i];
    const double normalizer = has_log_det() ? std::log(precision / (2 * std::numbers::pi)) : 0;
    values[i] = 0.5 * (normalizer - by_residual[i] * by_residual[i] / precision);
  }
  return values;
}

absl::StatusOr<std::vector<double>> GaussianTerm::WhitenedResiduals(
    std::span<const double> point, const Execution& execution) const {
  const AtPoint at(*this, point, false, execution);
  RETURN_IF_ERROR(execution.status());
  std::vector<double> white(rows());
  const bool solved = at.Solvable() && solver_->Whiten(at.operands(), white, execution);
  RETURN_IF_ERROR(execution.status());
  if (solved && AllFinite(white)) return white;
  return BadInput(Explain(point));
}

std::string GaussianTerm::Explain(std::span<const double> point) const {
  const AtPoint at(*this, point, false, {});
  const gp::Operands operands = at.operands();
  for (size_t i = 0; i < rows(); ++i) {
    if (const double residual = operands.residuals[i]; !std::isfinite(residual)) {
      return Cat("mean is ", -residual, " for ", Name(i));
    }
    if (const double variance = operands.variances[i]; !std::isfinite(variance) || variance < 0) {
      return Cat("variance is ", variance, " for ", Name(i));
    }
    for (size_t d = 0; d < kernel_.inputs.size(); ++d) {
      const double x = operands.inputs.coordinates[d][i];
      if (!std::isfinite(x)) return Cat("x[", kernel_.inputs[d], "] is ", x, " for ", Name(i));
    }
    if (const double scale = operands.inputs.scale(i); !std::isfinite(scale)) {
      return Cat("scale is ", scale, " for ", Name(i));
    }
  }
  for (const MatrixDiagonal& matrix : diagonals_) {
    const double factor = operands.arguments[matrix.factor];
    if (!std::isfinite(factor)) return Cat("a factor of `covariance` is ", factor);
  }
  if (!kernel_.kernel.Admits(operands.arguments)) {
    return "an argument of the kernel is out of range: scales, periods and the like must be "
           "positive";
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
  const size_t columns = fixed_inputs_.coordinates.size() + diagonals_.size();
  return of_rows_.bytes() + solver_->bytes() + (rows() + groups_.size()) * sizeof(uint32_t) +
         (columns * rows() + fixed_inputs_.scales.size()) * sizeof(double);
}

size_t GaussianTerm::evaluation_bytes() const {
  // The coordinates and the scales, and their adjoints.
  const size_t inputs = coordinates_vary_ || scales_vary_ ? 2 * (kernel_.inputs.size() + 1) : 0;
  return solver_->evaluation_bytes() + (WorkSize() + inputs * rows()) * sizeof(double);
}

absl::StatusOr<gp::Conditional> GaussianTerm::Condition(std::span<const double> point,
                                                        const gp::Query& query,
                                                        const Execution& execution) const {
  const AtPoint at(*this, point, false, execution);
  RETURN_IF_ERROR(execution.status());
  if (!at.Solvable()) return BadInput(Explain(point));
  for (const gp::Product& product : kernel_.kernel.products) {
    if (at.operands().arguments[product.amplitude] >= 0) continue;
    return BadInput("the kernel's summand ", Quoted(kernel_.component_names[product.component]),
                    " is negative, so no process has it as its covariance");
  }
  gp::Conditional process = solver_->Condition(at.operands(), query, execution);
  RETURN_IF_ERROR(execution.status());
  if (std::ranges::all_of(process.means, [](double mean) { return std::isfinite(mean); }))
    return process;
  return BadInput(Explain(point));
}

}  // namespace steelyard
