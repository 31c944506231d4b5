// The part of Binder that binds calls: of the library's functions, and of the model's own.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/base/text.h"
#include "core/formula/language/binder.h"

namespace steelyard {
namespace {

// An error in a function names the calls that led to it, until it is this long.
constexpr size_t kLongestTrail = 2000;
// Each level multiplies the work by a hundred or so.
constexpr int kDeepestIntegrals = 3;
// The operations grow as the cube of this.
constexpr size_t kMostDimensions = 8;

// The distribution of counts whose log-probability this function is, if any.
const Distribution* DiscreteDistributionOf(const Function& function) {
  const auto found = std::ranges::find_if(Distributions(), [&](const Distribution& known) {
    return known.discrete && function.name() == Cat(known.name, "_lpdf");
  });
  return found == Distributions().end() ? nullptr : &*found;
}

}  // namespace

absl::StatusOr<NodeId> Binder::BindCall(const Formula& formula, const Syntax& call) {
  if (const auto own = scope_.functions.find(call.text); own != scope_.functions.end())
    return BindModelFunction(formula, call, own->second);
  const Library& library = *scope_.library;
  const Function* function = library.Find(call.text);
  if (function == nullptr || (call.text.starts_with('_') && bindings_ == nullptr)) {
    if (scope_.definitions.contains(call.text))
      return formula.Error(
          call,
          Cat(Quoted(call.text), " is defined without arguments, so write it without brackets"));
    std::vector<std::string> names = library.PublicNames();
    for (const auto& [name, unused] : scope_.functions) names.push_back(name);
    const std::string density = call.text + "_lpdf";
    return formula.Error(
        call, Cat("unknown function ", Quoted(call.text),
                  Suggestion(library.Find(density) != nullptr ? density : call.text, names)));
  }
  ASSIGN_OR_RETURN(const auto parts, Match(formula, call, function->signature.root));
  if (function->integrator != nullptr)
    return BindIntegral(formula, call, parts, function->integrator);
  if (call.text == "interp") return BindInterpolation(formula, parts);
  if (call.text == "multi_normal_lpdf") return BindMultiNormal(formula, parts);
  if (call.text == "mjd") return BindDate(formula, *parts[0]);

  std::vector<NodeId> arguments;
  Bindings earlier;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Syntax& declared = function->arguments()[i];
    Binder defaults(graph_, scope_);
    defaults.bindings_ = &earlier;
    ASSIGN_OR_RETURN(arguments.emplace_back(),
                     parts[i] != nullptr
                         ? Bind(formula, *parts[i])
                         : defaults.Bind(function->signature, declared.children.front()));
    earlier.emplace_back(declared.text, arguments.back());
  }
  const NodeId result = Call(graph_, library, *function, arguments);
  if (bindings_ != nullptr) return result;
  if (calls_ != nullptr && open_integrals_ == 0 && !parts.empty() && parts[0] != nullptr) {
    calls_->push_back({call.text, arguments, result,
                       parts[0]->kind == Syntax::Kind::kName ? parts[0]->text : ""});
  }

  for (const auto& [test, words] : function->requirements) {
    RETURN_IF_ERROR(Require(
        formula, call,
        {result, Expand(graph_, test, earlier, library), Cat(call.text, " needs ", words)}));
  }
  if (const Distribution* counts = DiscreteDistributionOf(*function)) {
    const NodeId test = Expand(
        graph_,
        Cat("isfinite(x) and x == floor(x) and x >= ", counts->low, " and x <= ", counts->high),
        earlier);
    const std::string words = Cat(call.text, " needs a whole number from ", counts->low,
                                  counts->high == "inf" ? " up" : Cat(" to ", counts->high));
    RETURN_IF_ERROR(Require(formula, call, {result, test, words, arguments.front()}));
  }
  return result;
}

absl::Status Binder::Require(const Formula& formula, const Syntax& call,
                             Graph::RowRequirement requirement) {
  if (graph_[requirement.test].stage == Stage::kColumn) {
    graph_.Require(std::move(requirement));
    return absl::OkStatus();
  }
  if (graph_.AsConstant(requirement.test) != 0) return absl::OkStatus();
  if (!requirement.culprit) return formula.Error(call, requirement.words);
  return formula.Error(
      call, Cat(requirement.words, ", not ", FormatNumber(graph_[*requirement.culprit].value),
                table_ == nullptr ? "" : Cat(", for every row from ", table_->Locate(0), " on")));
}

absl::StatusOr<NodeId> Binder::BindModelFunction(const Formula& formula, const Syntax& call,
                                                 const Function& function) {
  ASSIGN_OR_RETURN(const auto parts, Match(formula, call, function.signature.root));
  std::vector<Local> arguments;
  for (size_t i = 0; i < parts.size(); ++i) {
    Local& argument = arguments.emplace_back(Local{.name = function.arguments()[i].text});
    if (parts[i] == nullptr) continue;
    argument.text_column = TextColumn(*parts[i]);
    if (!argument.text_column) {
      ASSIGN_OR_RETURN(argument.node, Bind(formula, *parts[i]));
    }
  }

  if (!open_definitions_.insert(call.text).second)
    return formula.Error(call,
                         Cat(Quoted(call.text), " calls itself, and recursion is not allowed"));
  const std::vector<Local> of_caller = std::exchange(locals_, {});
  const auto bind_body = [&]() -> absl::StatusOr<NodeId> {
    for (size_t i = 0; i < parts.size(); ++i) {
      // A default sees the arguments before it.
      if (parts[i] == nullptr) {
        ASSIGN_OR_RETURN(arguments[i].node,
                         Bind(function.signature, function.arguments()[i].children.front()));
      }
      locals_.push_back(arguments[i]);
    }
    const std::pair key(call.text, arguments);
    if (const auto known = bound_calls_.find(key); known != bound_calls_.end())
      return known->second;
    ASSIGN_OR_RETURN(const NodeId body, Bind(*function.body));
    return bound_calls_[key] = body;
  };
  absl::StatusOr<NodeId> result = bind_body();
  locals_ = of_caller;
  open_definitions_.erase(call.text);
  if (result.ok() || result.status().message().size() > kLongestTrail) return result;
  const absl::Status trail = formula.Error(call, Cat("in this call of ", Quoted(call.text)));
  return absl::Status(result.status().code(),
                      Cat(result.status().message(), "\n", trail.message()));
}

absl::StatusOr<NodeId> Binder::BindIntegral(const Formula& formula, const Syntax& call,
                                            std::span<const Syntax* const> parts,
                                            Integrator integrator) {
  if (parts[1]->kind != Syntax::Kind::kName)
    return formula.Error(*parts[1],
                         "expected a name for the variable, as in integrate(m^2, m, 0, 1)");
  if (open_integrals_ == kDeepestIntegrals)
    return formula.Error(call, Cat("integrals are nested more than ", kDeepestIntegrals, " deep"));
  ASSIGN_OR_RETURN(const NodeId low, Bind(formula, *parts[2]));
  ASSIGN_OR_RETURN(const NodeId high, Bind(formula, *parts[3]));
  // No other variable has this index.
  const NodeId variable = graph_.Leaf(Op::kVariable, graph_.size());
  locals_.push_back({parts[1]->text, variable});
  ++open_integrals_;
  const absl::StatusOr<NodeId> integrand = Bind(formula, *parts[0]);
  --open_integrals_;
  locals_.pop_back();
  RETURN_IF_ERROR(integrand.status());
  absl::StatusOr<NodeId> integral =
      integrator(graph_, variable, {*integrand, low, high}, formula.place);
  if (!integral.ok()) return formula.Error(call, std::string(integral.status().message()));
  const NodeId has_width = graph_.Apply(Op::kNotEqual, {low, high});
  if (graph_.AsConstant(*integral) || has_width == Graph::kZero) return integral;
  // The test stays with the integral, so that a division can tell an underflow from an empty range.
  return *integrals_.insert(graph_.Apply(Op::kIf, {has_width, *integral, *integral})).first;
}

absl::StatusOr<std::vector<NodeId>> Binder::BindList(const Formula& formula, const Syntax& list,
                                                     size_t length, std::string_view what) {
  if (list.kind != Syntax::Kind::kList || list.children.size() != length)
    return formula.Error(list, Cat("expected a list of ", length, " for ", what));
  std::vector<NodeId> items;
  for (const Syntax& item : list.children) {
    ASSIGN_OR_RETURN(items.emplace_back(), Bind(formula, item));
  }
  return items;
}

// With the covariance as L D L^T, this is a product of normals of one dimension: each residual,
// less what the earlier ones predict of it, has the variance D.
absl::StatusOr<NodeId> Binder::BindMultiNormal(const Formula& formula,
                                               std::span<const Syntax* const> parts) {
  const size_t size = parts[0]->children.size();
  if (parts[0]->kind != Syntax::Kind::kList || size == 0 || size > kMostDimensions)
    return formula.Error(*parts[0],
                         Cat("expected a list of 1 to ", kMostDimensions, ", such as [x, y]"));
  ASSIGN_OR_RETURN(std::vector<NodeId> residuals, BindList(formula, *parts[0], size, "the values"));
  ASSIGN_OR_RETURN(const std::vector<NodeId> means,
                   BindList(formula, *parts[1], size, "the means"));
  const Syntax& triangle = *parts[2];
  if (triangle.kind != Syntax::Kind::kList || triangle.children.size() != size)
    return formula.Error(
        triangle, Cat("expected the ", size,
                      " rows of the covariance's lower triangle, as in [[c11], [c21, c22]]"));

  NodeId sum = graph_.Constant(-0.5 * size * std::log(2 * std::numbers::pi));
  // The rows of L D.
  std::vector<std::vector<NodeId>> scaled;
  for (size_t i = 0; i < size; ++i) {
    ASSIGN_OR_RETURN(scaled.emplace_back(), BindList(formula, triangle.children[i], i + 1,
                                                     Cat("row ", i + 1, " of the lower triangle")));
    residuals[i] = graph_.Subtract(residuals[i], means[i]);
    for (size_t k = 0; k < i; ++k) {
      const NodeId slope = graph_.Divide(scaled[i][k], scaled[k][k]);
      residuals[i] = graph_.Subtract(residuals[i], graph_.Multiply(slope, residuals[k]));
      for (size_t j = k + 1; j <= i; ++j)
        scaled[i][j] = graph_.Subtract(scaled[i][j], graph_.Multiply(slope, scaled[j][k]));
    }
    sum = Expand(graph_, "sum - 0.5 * (r / sqrt(v))^2 - 0.5 * log(v)",
                 {{"sum", sum}, {"r", residuals[i]}, {"v", scaled[i][i]}});
  }
  for (size_t i = 0; i < size; ++i) {
    RETURN_IF_ERROR(Require(formula, triangle,
                            {sum, graph_.Apply(Op::kLess, {Graph::kZero, scaled[i][i]}),
                             "multi_normal_lpdf needs a covariance that is positive definite"}));
  }
  if (calls_ == nullptr || open_integrals_ > 0) return sum;
  for (size_t i = 0; i < size; ++i) residuals.push_back(scaled[i][i]);
  calls_->push_back({"multi_normal_lpdf", std::move(residuals), sum});
  return sum;
}

absl::StatusOr<NodeId> Binder::BindInterpolation(const Formula& formula,
                                                 std::span<const Syntax* const> parts) {
  ASSIGN_OR_RETURN(const NodeId x, Bind(formula, *parts[0]));
  std::array<std::vector<NodeId>, 2> lists;
  for (size_t i = 0; i < lists.size(); ++i) {
    const Syntax& list = *parts[i + 1];
    if (list.kind != Syntax::Kind::kList || list.children.size() < 2) {
      return formula.Error(list, "expected a list of two or more, such as [0, 0.5, 1]");
    }
    for (const Syntax& item : list.children) {
      ASSIGN_OR_RETURN(const NodeId node, Bind(formula, item));
      if (graph_[node].varies_by_row()) return formula.Error(item, "a list may not read a column");
      const bool rises =
          i == 1 || (graph_.AsConstant(node) &&
                     (lists[0].empty() || graph_[lists[0].back()].value < graph_[node].value));
      if (!rises) return formula.Error(item, "the knots must be increasing numbers");
      lists[i].push_back(node);
    }
  }
  const auto& [knots, values] = lists;
  if (knots.size() != values.size()) {
    return formula.Error(*parts[2], Cat(values.size(), " values for ", knots.size(), " knots"));
  }

  std::vector<NodeId> inner_knots(knots.begin(), knots.end() - 1);
  inner_knots.front() = x;
  const NodeId segment = graph_.Apply(Op::kSearch, inner_knots);
  const auto of_segment = [&](auto entry) {
    std::vector<NodeId> arguments = {segment};
    for (size_t i = 0; i + 1 < lists[0].size(); ++i) arguments.push_back(entry(i));
    return graph_.Apply(Op::kLookup, arguments);
  };
  const auto slope = [&](size_t i) {
    return graph_.Divide(graph_.Subtract(lists[1][i + 1], lists[1][i]),
                         graph_.Subtract(lists[0][i + 1], lists[0][i]));
  };
  return Expand(graph_, "value + slope * (_clamp(x, first, last) - knot)",
                {{"x", x},
                 {"first", knots.front()},
                 {"last", knots.back()},
                 {"knot", of_segment([&](size_t i) { return lists[0][i]; })},
                 {"value", of_segment([&](size_t i) { return lists[1][i]; })},
                 {"slope", of_segment(slope)}});
}

}  // namespace steelyard
