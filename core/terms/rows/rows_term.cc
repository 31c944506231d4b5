#include "core/terms/rows/rows_term.h"

#include <cmath>
#include <optional>

#include "core/formula/runtime/scalar_function.h"
#include "core/formula/transform/exponential.h"
#include "core/model/row_sum.h"
#include "core/terms/rows/rows_checks.h"

namespace steelyard {
namespace {

class RowsTerm final : public SinglePointTerm {
 public:
  RowsTerm(const TermScope& scope, std::string formula, RowFunction log_density,
           std::optional<RowFunction> density, KeptRows data, std::vector<uint32_t> order)
      : scope_(scope),
        formula_(std::move(formula)),
        log_density_(std::move(log_density)),
        density_(std::move(density)),
        data_(std::move(data)),
        order_(std::move(order)) {}

  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                  const Execution& execution) const override {
    if (density_) {
      const double sum = SumLogsOfRows(*density_, point, weight, gradient, execution);
      if (!std::isnan(sum)) return sum;
    }
    return SumRows(log_density_, point, weight, gradient, execution);
  }

  std::vector<double> Pointwise(std::span<const double> point,
                                const Execution& execution) const override {
    std::vector<double> values(log_density_.rows());
    log_density_.Evaluate(point, {{values.data()}}, execution);
    if (order_.empty()) return values;
    std::vector<double> as_in_table(values.size());
    for (size_t i = 0; i < values.size(); ++i) as_in_table[order_[i]] = values[i];
    return as_in_table;
  }

  std::string Explain(std::span<const double> point) const override {
    const std::vector<double> values = Pointwise(point, {});
    const auto bad =
        std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
    if (bad == values.end()) return "the sum of log_density overflows";
    return Cat("log_density is ", *bad, " for ", data_.Name(data_.indices[bad - values.begin()]));
  }

  absl::StatusOr<std::vector<Finding>> Check(const CheckContext& context) const override {
    return CheckRows(scope_, formula_, data_, context);
  }

  absl::StatusOr<std::vector<size_t>> MeasuredColumns(
      std::span<const double> point) const override {
    return MeasuredColumnsOfRows(scope_, formula_, data_, point);
  }

  absl::StatusOr<Figure> Draw(Draws draws, const Execution&) const override {
    return DrawRows(scope_, formula_, data_, draws.front());
  }

  std::vector<const RowFunction*> row_functions() const override { return {&log_density_}; }
  size_t cost() const override { return log_density_.rows(); }
  size_t bytes() const override {
    return log_density_.bytes() + (density_ ? density_->code_bytes() : 0) +
           (data_.indices.size() + order_.size()) * sizeof(uint32_t);
  }

 private:
  TermScope scope_;
  std::string formula_;
  RowFunction log_density_;
  // For a mixture, whose parts then add without a logarithm.
  std::optional<RowFunction> density_;
  KeptRows data_;
  // As OrderByMembers gives it.
  std::vector<uint32_t> order_;
};

// A term without data: an outside constraint.
class ConstraintTerm final : public SinglePointTerm {
 public:
  explicit ConstraintTerm(ScalarFunction log_density) : log_density_(std::move(log_density)) {}

  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                  const Execution&) const override {
    return log_density_.Evaluate(point, weight, gradient);
  }
  std::string Explain(std::span<const double> point) const override {
    return Cat("log_density is ", log_density_.Evaluate(point, 1, {}));
  }
  std::vector<double> Pointwise(std::span<const double> point, const Execution&) const override {
    return {LogLikelihood(point)};
  }
  absl::StatusOr<std::vector<Finding>> Check(const CheckContext&) const override {
    return std::vector{Finding::NotChecked(kMisfit, "it has no data")};
  }

  size_t cost() const override { return 0; }
  size_t bytes() const override { return 0; }

 private:
  ScalarFunction log_density_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Term>> MakeSumOfRows(const std::string& log_density,
                                                    const KeptRows& data,
                                                    const TermContext& context) {
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId root, context.Bind(graph, "log_density", log_density, &data));
  std::vector<uint32_t> order = OrderByMembers(graph, root, data.rows(), context.execution);
  std::vector<uint32_t> ordered = order;
  for (uint32_t& row : ordered) row = data.indices[row];
  const Rows rows = order.empty() ? data.rows() : Rows{data.table.get(), ordered};
  ASSIGN_OR_RETURN(RowFunction function, context.Stage(std::move(graph), {{root}}, rows));
  std::optional<RowFunction> density;
  if (const Staging& staging = function.staging();
      IsMixture(staging.graph, staging.versions.front().outputs.front())) {
    ASSIGN_OR_RETURN(density, function.Exponentiated());
  }
  context.info.set_data_rows(data.indices.size());
  return std::make_unique<RowsTerm>(context, log_density, std::move(function), std::move(density),
                                    data, std::move(order));
}

TermTables TablesOfRowsTerm(const v1::TermSpec& term) { return {term.rows().data()}; }

absl::StatusOr<std::unique_ptr<Term>> MakeRowsTerm(const v1::TermSpec& term,
                                                   const TermContext& context) {
  const v1::RowsTerm& spec = term.rows();
  if (!spec.data().empty()) {
    ASSIGN_OR_RETURN(const KeptRows* data, context.Load("data", spec.data()));
    return MakeSumOfRows(spec.log_density(), *data, context);
  }
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId root,
                   context.Bind(graph, "log_density", spec.log_density(), nullptr));
  absl::StatusOr<ScalarFunction> function =
      ScalarFunction::WithGradient(std::move(graph), {{root}});
  RETURN_IF_ERROR(At(context.key.place(), function.status()));
  return std::make_unique<ConstraintTerm>(*std::move(function));
}

}  // namespace steelyard
