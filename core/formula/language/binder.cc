#include "core/formula/language/binder.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/base/text.h"

namespace steelyard {
namespace {

struct Operator {
  std::string_view token;
  Op op;
  bool swapped = false;
};

constexpr auto kOperators = std::to_array<Operator>({
    {"+", Op::kAdd},
    {"-", Op::kSubtract},
    {"*", Op::kMultiply},
    {"/", Op::kDivide},
    {"<", Op::kLess},
    {">", Op::kLess, true},
    {"<=", Op::kLessOrEqual},
    {">=", Op::kLessOrEqual, true},
    {"==", Op::kEqual},
    {"!=", Op::kNotEqual},
    {"and", Op::kAnd},
    {"or", Op::kOr},
});

NodeId CallPart(Graph& graph, const std::string& name, NodeId first,
                std::vector<NodeId> arguments) {
  const Library& library = Library::Standard();
  arguments.insert(arguments.begin(), first);
  return Call(graph, library, *library.Find(name), arguments);
}

// Whether the limits differ, for an integral as BindIntegral leaves it, or for a multiple of one.
NodeId HasWidth(const Graph& graph, const std::set<NodeId>& integrals, NodeId id) {
  const Node& node = graph[id];
  if (node.op == Op::kIf) return node.arguments.front();
  for (const NodeId factor : node.arguments) {
    if (node.op == Op::kMultiply && integrals.contains(factor))
      return HasWidth(graph, integrals, factor);
  }
  return Graph::kOne;
}

// The name that makes `part` depend on a parameter.
const Syntax* Culprit(Binder& binder, const Formula& formula, const Syntax* part) {
  for (const Syntax& child : part->children) {
    if (child.kind == Syntax::Kind::kKeyword || child.kind == Syntax::Kind::kList) {
      if (const Syntax* inner = Culprit(binder, formula, &child); inner != &child) return inner;
    } else if (const auto node = binder.Bind(formula, child);
               node.ok() && binder.graph()[*node].varies_by_point()) {
      return Culprit(binder, formula, &child);
    }
  }
  return part;
}

}  // namespace

NodeId BoundDistribution::LogDensity(Graph& graph, NodeId x) const {
  return CallPart(graph, Cat(distribution->name, "_lpdf"), x, arguments);
}
NodeId BoundDistribution::LogCdf(Graph& graph, NodeId x) const {
  return CallPart(graph, Cat(distribution->name, "_lcdf"), x, arguments);
}
NodeId BoundDistribution::LogCcdf(Graph& graph, NodeId x) const {
  return CallPart(graph, Cat(distribution->name, "_lccdf"), x, arguments);
}
NodeId BoundDistribution::Quantile(Graph& graph, NodeId probability) const {
  return CallPart(graph, Cat("_", distribution->name, "_draw"), probability, arguments);
}
NodeId BoundDistribution::Valid(Graph& graph) const {
  return CallPart(graph, Cat("_", distribution->name, "_valid"), Graph::kZero, arguments);
}
NodeId BoundDistribution::Low(Graph& graph) const {
  return CallPart(graph, Cat("_", distribution->name, "_low"), Graph::kZero, arguments);
}
NodeId BoundDistribution::High(Graph& graph) const {
  return CallPart(graph, Cat("_", distribution->name, "_high"), Graph::kZero, arguments);
}

NodeId Expand(Graph& graph, std::string_view text, const Bindings& bindings,
              const Library& library) {
  const Scope scope{.library = &library};
  Binder binder(graph, scope);
  binder.bindings_ = &bindings;
  return binder.Bind(Formula::Parse(std::string(text), "built-in").value()).value();
}

NodeId Call(Graph& graph, const Library& library, const Function& function,
            std::span<const NodeId> arguments) {
  if (!function.body) {
    return graph.Insert({.op = function.op.value_or(function.curve ? Op::kCurve : Op::kRoutine),
                         .arguments = {arguments.begin(), arguments.end()},
                         .curve = function.curve,
                         .routine = Unowned(function.routine)});
  }
  Bindings bindings;
  for (size_t i = 0; i < arguments.size(); ++i) {
    bindings.emplace_back(function.arguments()[i].text, arguments[i]);
  }
  const Scope scope{.library = &library};
  Binder binder(graph, scope);
  binder.bindings_ = &bindings;
  return binder.Bind(*function.body).value();
}

Binder::Binder(Graph& graph, const Scope& scope, const Table* table, std::string table_name)
    : graph_(graph), scope_(scope), table_(table), table_name_(std::move(table_name)) {}

absl::StatusOr<NodeId> Binder::Bind(const Formula& formula, const Syntax& part) {
  if (bindings_ == nullptr && graph_.size() > kMostNodes) {
    return OverLimit(formula.place, ": expands to more than ", kMostNodes, " operations");
  }
  if (depth_ >= kDeepestFormula) {
    return OverLimit(formula.place, ": with its definitions, more than ", kDeepestFormula, " deep");
  }
  ++depth_;
  absl::StatusOr<NodeId> node = BindPart(formula, part);
  --depth_;
  return node;
}

absl::StatusOr<NodeId> Binder::BindColumns(const Formula& formula, std::string_view role) {
  ASSIGN_OR_RETURN(const NodeId node, Bind(formula));
  if (!graph_[node].varies_by_point()) return node;
  const Syntax& name = *Culprit(*this, formula, &formula.root);
  return formula.Error(
      name,
      Cat(role, " may not depend on a parameter, but ", Quoted(name.text),
          scope_.parameters.contains(name.text) || scope_.families.contains(name.text) ? " is one"
                                                                                       : " does"));
}

absl::StatusOr<BoundDistribution> Binder::BindDistribution(const Formula& formula) {
  const Syntax& call = formula.root;
  if (call.kind != Syntax::Kind::kCall) {
    return formula.Error(call, "expected a distribution, such as normal(0, 1)");
  }
  const auto found = std::ranges::find(Distributions(), call.text, &Distribution::name);
  if (found == Distributions().end()) {
    std::vector<std::string> names;
    for (const Distribution& known : Distributions()) names.emplace_back(known.name);
    return formula.Error(
        call, Cat("unknown distribution ", Quoted(call.text), Suggestion(call.text, names)));
  }
  const Function& density = *Library::Standard().Find(call.text + "_lpdf");
  ASSIGN_OR_RETURN(const auto parts, Match(formula, call, density.signature.root, 1));
  BoundDistribution bound{.distribution = &*found};
  for (const Syntax* part : parts) {
    ASSIGN_OR_RETURN(bound.arguments.emplace_back(), Bind(formula, *part));
  }
  return bound;
}

absl::StatusOr<std::vector<const Syntax*>> Binder::Match(const Formula& formula, const Syntax& call,
                                                         const Syntax& signature, size_t skipped) {
  const auto wanted = std::span(signature.children).subspan(skipped);
  std::vector<std::string> names;
  std::string usage = call.text + "(";
  for (const Syntax& argument : wanted) {
    usage += Cat(names.empty() ? "" : ", ", argument.text);
    names.push_back(argument.text);
  }
  usage += ")";

  std::vector<const Syntax*> matched(wanted.size());
  for (size_t i = 0; i < call.children.size(); ++i) {
    const Syntax& given = call.children[i];
    const bool named = given.kind == Syntax::Kind::kKeyword;
    const size_t slot = named ? std::ranges::find(names, given.text) - names.begin() : i;
    if (slot >= names.size()) {
      return formula.Error(given, named ? Cat(usage, " has no argument ", Quoted(given.text),
                                              Suggestion(given.text, names))
                                        : Cat("too many arguments for ", usage));
    }
    if (matched[slot] != nullptr)
      return formula.Error(given, Cat(Quoted(names[slot]), " is given twice"));
    matched[slot] = named ? &given.children.front() : &given;
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (matched[i] == nullptr && wanted[i].kind != Syntax::Kind::kKeyword) {
      return formula.Error(call, Cat(usage, " is missing ", Quoted(names[i])));
    }
  }
  return matched;
}

absl::StatusOr<NodeId> Binder::BindPart(const Formula& formula, const Syntax& part) {
  switch (part.kind) {
    case Syntax::Kind::kNumber:
      return graph_.Constant(part.number);
    case Syntax::Kind::kName:
      return BindName(formula, part);
    case Syntax::Kind::kIndex:
      return BindMember(formula, part);
    case Syntax::Kind::kOperator:
      return BindOperator(formula, part);
    case Syntax::Kind::kCall:
      return BindCall(formula, part);
    case Syntax::Kind::kString:
      return formula.Error(part, "text can only be compared with a column, by == or !=");
    default:
      return formula.Error(part, "a list can only be an argument of interp or multi_normal_lpdf");
  }
}

absl::StatusOr<NodeId> Binder::BindOperator(const Formula& formula, const Syntax& part) {
  const Syntax& left = part.children.front();
  const Syntax& right = part.children.back();
  if (part.text == "==" || part.text == "!=") {
    ASSIGN_OR_RETURN(const std::optional<NodeId> match, BindIdentity(formula, left, right));
    if (match) return part.text == "==" ? *match : graph_.Apply(Op::kEqual, {*match, Graph::kZero});
  }
  ASSIGN_OR_RETURN(const NodeId a, Bind(formula, left));
  if (part.text == "not") return graph_.Apply(Op::kEqual, {a, Graph::kZero});
  if (part.children.size() == 1) return graph_.Apply(Op::kNegate, {a});
  ASSIGN_OR_RETURN(const NodeId b, Bind(formula, right));
  if (part.text == "^") return graph_.Power(a, b);
  if (part.text == "/" && integrals_.contains(b)) {
    // An integral that tapers away underflows together with what it normalises. Their ratio is then
    // 0, as it is in the rows just before, and not NaN. Any other dividend still overflows.
    using Limits = std::numeric_limits<double>;
    const NodeId lost = graph_.Apply(
        Op::kAnd, {HasWidth(graph_, integrals_, b), graph_.Apply(Op::kEqual, {b, Graph::kZero})});
    return Expand(graph_, "a / if(lost, least, b) * if(lost, most, 1)",
                  {{"a", a},
                   {"b", b},
                   {"lost", lost},
                   {"least", graph_.Constant(Limits::denorm_min())},
                   {"most", graph_.Constant(Limits::max())}});
  }
  if (part.text == "*" && (integrals_.contains(a) || integrals_.contains(b)))
    integrals_.insert(graph_.Multiply(a, b));
  const Operator& found = *std::ranges::find(kOperators, part.text, &Operator::token);
  return graph_.Apply(found.op, found.swapped ? std::vector{b, a} : std::vector{a, b});
}

}  // namespace steelyard
