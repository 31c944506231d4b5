#include "core/model/priors/truncation.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "core/formula/graph/routine.h"
#include "core/formula/runtime/scalar_function.h"
#include "core/simd/special.h"

namespace steelyard {
namespace {

// The quantile at p, of (log p, log(1 - p), min, max, p, the distribution's arguments...). It has
// no derivatives.
class InverseCdf final : public Routine {
 public:
  explicit InverseCdf(const Distribution& distribution) {
    Graph graph;
    const NodeId x = graph.Leaf(Op::kParameter, 0);
    BoundDistribution bound{&distribution};
    const Function& density = *Library::Standard().Find(Cat(distribution.name, "_lpdf"));
    for (size_t i = 1; i < density.arguments().size(); ++i)
      bound.arguments.push_back(graph.Leaf(Op::kParameter, i));
    if (distribution.quantile.empty()) return;
    closed_form_ = ScalarFunction(graph, {{bound.Quantile(graph, x)}});
    log_cdf_ = ScalarFunction(graph, {{bound.LogCdf(graph, x)}});
    log_ccdf_ = ScalarFunction(graph, {{bound.LogCcdf(graph, x)}});
  }

  static const InverseCdf& Of(const Distribution& distribution) {
    static const auto& all =
        *new std::deque<InverseCdf>(Distributions().begin(), Distributions().end());
    return all[&distribution - Distributions().data()];
  }

  void Run(std::span<const Argument> arguments, size_t count,
           const Outputs& outputs) const override {
    std::array<double, kMostArguments> of_row{};
    for (size_t row = 0; row < count; ++row) {
      for (size_t i = 0; i < arguments.size(); ++i) of_row[i] = arguments[i][row];
      outputs[0][row] =
          Solve(of_row[0], of_row[1], of_row[2], of_row[3], std::span(of_row).subspan(4));
    }
  }

 private:
  // `point` is p and the arguments.
  double Solve(double log_p, double log_q, double min, double max, std::span<double> point) const {
    // Nearer than this to 0 or 1, some closed forms are left with fewer than 11 digits.
    static const double least_for_closed_form = std::log(1e-5);
    const double log_tail = std::min(log_p, log_q);
    if (!(log_tail < least_for_closed_form && log_tail > -kInfinity))
      return closed_form_.Evaluate(point, 1, {});
    if (std::isnan(log_cdf_.Evaluate(point, 1, {}))) return kNaN;
    return special::Bisect(min, max, [&](double x) {
      point[0] = x;
      return log_p < log_q ? log_cdf_.Evaluate(point, 1, {}) >= log_p
                           : log_ccdf_.Evaluate(point, 1, {}) <= log_q;
    });
  }

  ScalarFunction closed_form_;
  ScalarFunction log_cdf_;
  ScalarFunction log_ccdf_;
};

}  // namespace

Truncation::Truncation(Graph& graph, BoundDistribution distribution, double min, double max)
    : graph_(graph), distribution_(std::move(distribution)), min_(min), max_(max) {
  const auto log_tail = [&](auto function, double x, double if_uncut) {
    return std::isinf(x) ? graph.Constant(if_uncut)
                         : (distribution_.*function)(graph, graph.Constant(x));
  };
  const auto log_density = [&](double x) {
    return distribution_.LogDensity(graph, graph.Constant(x));
  };
  // All but the first two are logarithms.
  names_ = {{"min", graph.Constant(min)},
            {"max", graph.Constant(max)},
            {"below_min", log_tail(&BoundDistribution::LogCdf, min, -kInfinity)},
            {"above_min", log_tail(&BoundDistribution::LogCcdf, min, 0)},
            {"below_max", log_tail(&BoundDistribution::LogCdf, max, 0)},
            {"above_max", log_tail(&BoundDistribution::LogCcdf, max, -kInfinity)}};
  if (!cuts_both()) return;
  const NodeId middle = log_density(min / 2 + max / 2);
  names_.insert(names_.end(), {{"at_middle", middle},
                               {"at_min", graph.Subtract(log_density(min), middle)},
                               {"at_max", graph.Subtract(log_density(max), middle)}});
  // The two ends' probabilities then share five digits or more, and the density is so level that
  // Simpson's rule is exact to rounding.
  names_.emplace_back("narrow", Bind("max(below_max - below_min, above_min - above_max) < 1e-5 "
                                     "and abs(at_min) + abs(at_max) < 1e-4"));
}

NodeId Truncation::LogMass() const {
  if (!cuts_both()) return Bind("above_min + below_max");
  return Bind(
      "if(narrow, at_middle + log((max - min) * (exp(at_min) + 4 + exp(at_max)) / 6),"
      "   if(below_max < above_min, below_max + log(-expm1(below_min - below_max)),"
      "      above_min + log(-expm1(above_max - above_min))))");
}

NodeId Truncation::Quantile(NodeId u) const {
  const Bindings more = {{"u", u}, {"mass", LogMass()}};
  std::vector<NodeId> arguments = {
      Bind("logaddexp(below_min + log1p(-u), below_max + log(u))", more),
      Bind("logaddexp(above_min + log1p(-u), above_max + log(u))", more), Bind("min"), Bind("max"),
      Bind("min(exp(below_min) + u * exp(mass), 1)", more)};
  arguments.insert(arguments.end(), distribution_.arguments.begin(), distribution_.arguments.end());
  const NodeId root =
      graph_.Insert({.op = Op::kRoutine,
                     .arguments = std::move(arguments),
                     .routine = Unowned(&InverseCdf::Of(*distribution_.distribution))});
  if (!cuts_both()) return root;
  return Bind("if(narrow, min + (max - min) * u * (1 + (at_max - at_min) / 2 * (1 - u)), root)",
              {{"u", u}, {"root", root}});
}

NodeId Truncation::Bind(std::string_view text, Bindings more) const {
  more.insert(more.end(), names_.begin(), names_.end());
  return Expand(graph_, text, more);
}

}  // namespace steelyard
