#include "core/terms/rows/rows_term.h"

#include <cmath>

#include "core/formula/runtime/scalar_function.h"
#include "core/model/blocks.h"
#include "core/terms/bank/weights.h"
#include "core/terms/rows/rows_checks.h"

namespace steelyard {
namespace {

class RowsTerm final : public SinglePointTerm {
 public:
  RowsTerm(const TermScope& scope, std::string formula, RowFunction log_density, KeptRows data)
      : scope_(scope),
        formula_(std::move(formula)),
        log_density_(std::move(log_density)),
        data_(std::move(data)) {}

  double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                  const Execution& execution) const override {
    const bool with_gradient = !gradient.empty();
    const RowFunction::Point at(log_density_, point, with_gradient);
    const size_t rows = log_density_.rows();
    // The value, then the gradient's totals.
    const auto sum_block = [&](size_t block, std::span<double> sums) {
      RowFunction::Tiles tiles(at);
      if (with_gradient) std::fill_n(tiles.seed(0), std::min(rows, kTileRows), 1);
      return ForEachTileOfBlock(block, rows, [&](size_t first, size_t count) {
        tiles.Forward(first, count);
        sums[0] += SumOf({tiles.output(0), count});
        if (with_gradient) tiles.Backward(sums.data() + 1);
        return std::isfinite(sums[0]);
      });
    };
    const BlockSums blocks(DivideUp(rows, RowsOfABlock(rows)),
                           1 + (with_gradient ? log_density_.totals() : 0), execution, sum_block);
    const std::span<const double> sums = blocks.Fold();
    if (with_gradient && std::isfinite(sums[0])) at.AddGradient(sums.subspan(1), weight, gradient);
    return sums[0];
  }

  std::vector<double> Pointwise(std::span<const double> point,
                                const Execution& execution) const override {
    std::vector<double> values(log_density_.rows());
    log_density_.Evaluate(point, {{values.data()}}, execution);
    return values;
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

  absl::StatusOr<Figure> Draw(Draws draws, const Execution&) const override {
    return DrawRows(scope_, formula_, data_, draws.front());
  }

  std::vector<const RowFunction*> row_functions() const override { return {&log_density_}; }
  size_t cost() const override { return log_density_.rows(); }
  size_t bytes() const override {
    return log_density_.bytes() + data_.indices.size() * sizeof(uint32_t);
  }

 private:
  TermScope scope_;
  std::string formula_;
  RowFunction log_density_;
  KeptRows data_;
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
  ASSIGN_OR_RETURN(RowFunction function, context.Stage(std::move(graph), {{root}}, data.rows()));
  context.info.set_data_rows(data.indices.size());
  return std::make_unique<RowsTerm>(context, log_density, std::move(function), data);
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
