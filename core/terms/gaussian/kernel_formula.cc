#include "core/terms/gaussian/kernel_formula.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "core/base/text.h"

namespace steelyard {
namespace {

const KernelFunction* FindKernel(const Syntax& part) {
  const auto found = std::ranges::find(KernelFunctions(), part.text, &KernelFunction::name);
  return part.kind == Syntax::Kind::kCall && found != KernelFunctions().end() ? &*found : nullptr;
}

// Never null for a function of the model's own.
const Formula* BodyOf(const Function& function) {
  return function.body ? &*function.body : nullptr;
}

// Multiplies out a kernel formula. Until the end, a product's indices are nodes of the graph.
class KernelExpander {
 public:
  struct Summand {
    // Empty for a plain number.
    std::string name;
    std::vector<gp::Product> products;
  };
  using Sum = std::vector<Summand>;

  KernelExpander(Graph& graph, std::span<const NodeId> inputs, Scope scope, const KeptRows& data)
      : inputs_(inputs),
        scope_(std::move(scope)),
        binder_(data.MakeBinder(graph, scope_)),
        graph_(graph) {}

  // The first place in `part` that calls a kernel, or uses a definition or function that does.
  const Syntax* FirstKernel(const Syntax& part, int depth = 0) {
    if (FindKernel(part) != nullptr) return &part;
    // The binder reports formulas that are too deep, and definitions that loop.
    if (depth >= kDeepestFormula) return nullptr;
    const Function* function = FunctionOf(part);
    if (const Formula* body = function != nullptr ? BodyOf(*function) : DefinitionOf(part)) {
      const auto [entry, is_new] = is_kernel_.try_emplace(part.text, false);
      if (is_new) entry->second = FirstKernel(body->root, depth + 1) != nullptr;
      if (entry->second) return &part;
    }
    for (const Syntax& child : part.children) {
      if (const Syntax* found = FirstKernel(child, depth + 1)) return found;
    }
    return nullptr;
  }

  absl::StatusOr<Sum> Read(const Formula& formula, const Syntax& part) {
    if (depth_ >= kDeepestKernel) {
      return OverLimit(formula.place, ": a kernel may be at most ", kDeepestKernel, " deep");
    }
    ++depth_;
    absl::StatusOr<Sum> sum = ReadPart(formula, part);
    --depth_;
    return sum;
  }

 private:
  static constexpr std::string_view kArgumentMark = "`";
  static constexpr int kDeepestKernel = 2 * kMostKernelProducts;

  absl::StatusOr<Sum> ReadPart(const Formula& formula, const Syntax& part) {
    if (FirstKernel(part) == nullptr) {
      ASSIGN_OR_RETURN(const NodeId number, BindNumber(formula, part));
      return Sum{{"", {{number}}}};
    }
    if (const KernelFunction* function = FindKernel(part))
      return ReadCall(formula, part, *function);
    if (const Formula* definition = DefinitionOf(part))
      return ReadDefinition(formula, part, *definition);
    if (const Function* function = FunctionOf(part)) {
      ASSIGN_OR_RETURN(const Formula body, BodyOfCall(formula, part, *function));
      return ReadDefinition(formula, part, body);
    }
    const bool binary = part.kind == Syntax::Kind::kOperator && part.children.size() == 2;
    if (binary && (part.text == "+" || part.text == "*" ||
                   (part.text == "/" && FirstKernel(part.children[1]) == nullptr))) {
      return ReadOperator(formula, part);
    }
    return formula.Error(part, "kernels can only be added, multiplied, or divided by a number");
  }

  const Formula* DefinitionOf(const Syntax& part) const {
    const auto found = scope_.definitions.find(part.text);
    const bool is_defined = part.kind == Syntax::Kind::kName && found != scope_.definitions.end();
    return is_defined ? &found->second : nullptr;
  }

  const Function* FunctionOf(const Syntax& part) const {
    const auto found = scope_.functions.find(part.text);
    return part.kind == Syntax::Kind::kCall && found != scope_.functions.end() ? &found->second
                                                                               : nullptr;
  }

  static void Rename(Syntax& part, const std::map<std::string, std::string>& names) {
    const auto found = names.find(part.text);
    if (part.kind == Syntax::Kind::kName && found != names.end()) part.text = found->second;
    for (Syntax& child : part.children) Rename(child, names);
  }

  // Each argument becomes a definition, under a name that nothing else can have, so that the body
  // alone sees it.
  absl::StatusOr<Formula> BodyOfCall(const Formula& formula, const Syntax& call,
                                     const Function& function) {
    ASSIGN_OR_RETURN(const auto given, Binder::Match(formula, call, function.signature.root));
    std::map<std::string, std::string> names;
    for (size_t i = 0; i < given.size(); ++i) {
      const Syntax& declared = function.arguments()[i];
      const Formula& source = given[i] != nullptr ? formula : function.signature;
      Formula argument{source.text, source.place,
                       given[i] != nullptr ? *given[i] : declared.children.front()};
      // A default sees the arguments before it.
      if (given[i] == nullptr) Rename(argument.root, names);
      names[declared.text] = Cat(declared.text, kArgumentMark, scope_.definitions.size());
      scope_.definitions[names[declared.text]] = std::move(argument);
      open_at_call_[names[declared.text]] = open_definitions_;
    }
    Formula body = *BodyOf(function);
    Rename(body.root, names);
    return body;
  }

  const Syntax* UnknownCall(const Syntax& part) const {
    if (part.kind == Syntax::Kind::kCall && scope_.library->Find(part.text) == nullptr &&
        FunctionOf(part) == nullptr)
      return &part;
    for (const Syntax& child : part.children) {
      if (const Syntax* found = UnknownCall(child)) return found;
    }
    return nullptr;
  }

  absl::StatusOr<NodeId> BindNumber(const Formula& formula, const Syntax& part) {
    if (const Syntax* kernel = FirstKernel(part)) {
      return formula.Error(*kernel, "expected a number, not a kernel");
    }
    if (const Syntax* call = UnknownCall(part)) {
      std::vector<std::string> known = scope_.library->PublicNames();
      for (const KernelFunction& function : KernelFunctions()) known.emplace_back(function.name());
      return formula.Error(*call, Cat("unknown kernel or function ", Quoted(call->text),
                                      Suggestion(call->text, known)));
    }
    ASSIGN_OR_RETURN(const NodeId node, binder_.Bind(formula, part));
    if (!graph_[node].varies_by_row()) return node;
    return formula.Error(part,
                         "a kernel may not read a column: its inputs are given by `x`, and an "
                         "amplitude for each row by `scale`");
  }

  // The inputs that `named`, one entry of `x` or a list of them, leaves out.
  absl::StatusOr<gp::InputSet> IgnoredInputs(const Formula& formula, const Syntax& named) {
    const auto entries =
        named.kind == Syntax::Kind::kList ? std::span(named.children) : std::span(&named, 1);
    if (entries.empty()) return formula.Error(named, "a kernel needs at least one input");
    gp::InputSet ignored;
    for (size_t i = 0; i < inputs_.size(); ++i) ignored.set(i);
    for (const Syntax& entry : entries) {
      ASSIGN_OR_RETURN(const NodeId node, binder_.Bind(formula, entry));
      const auto input = std::ranges::find(inputs_, node);
      if (input == inputs_.end()) {
        return formula.Error(entry,
                             "this is not an entry of the term's `x`: write it as it stands there");
      }
      ignored.reset(input - inputs_.begin());
    }
    return ignored;
  }

  // An input that is the same in all rows adds nothing to a distance.
  size_t Dimensions(const gp::InputSet& ignored) const {
    size_t count = 0;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!ignored[i] && graph_[inputs_[i]].varies_by_row()) ++count;
    }
    return count;
  }

  absl::StatusOr<Sum> ReadCall(const Formula& formula, const Syntax& call,
                               const KernelFunction& function) {
    ASSIGN_OR_RETURN(const Formula signature,
                     Formula::Parse(std::string(function.signature), "built-in"));
    Syntax numbers = call;
    gp::InputSet ignored;
    const auto named = std::ranges::find_if(numbers.children, [](const Syntax& argument) {
      return argument.kind == Syntax::Kind::kKeyword && argument.text == "x";
    });
    if (named != numbers.children.end()) {
      ASSIGN_OR_RETURN(ignored, IgnoredInputs(formula, named->children.front()));
      numbers.children.erase(named);
    }
    ASSIGN_OR_RETURN(const auto given, Binder::Match(formula, numbers, signature.root));
    if (function.needs_one_input && Dimensions(ignored) > 1) {
      return formula.Error(
          call, Cat(call.text, " is no valid kernel of ", Dimensions(ignored),
                    " inputs. Name the one entry of `x` that it reads, as in ",
                    function.signature.substr(0, function.signature.size() - 1), ", x = time)"));
    }
    Bindings bindings;
    for (size_t i = 0; i < given.size(); ++i) {
      ASSIGN_OR_RETURN(const NodeId node, BindNumber(formula, *given[i]));
      bindings.emplace_back(signature.root.children[i].text, node);
    }
    Summand summand{call.text, {}};
    for (const KernelFunction::Part& part : function.parts) {
      const gp::Factor factor{part.shape, Expand(graph_, part.rate, bindings),
                              Expand(graph_, part.form, bindings), ignored};
      for (const size_t node : {factor.rate, factor.form}) {
        const double value = graph_.AsConstant(node).value_or(1);
        if (!std::isfinite(value) || value < 0) {
          return formula.Error(call,
                               Cat("the arguments of ", function.signature, " must be positive"));
        }
      }
      summand.products.push_back({Expand(graph_, part.amplitude, bindings), {factor}});
    }
    return Sum{summand};
  }

  absl::StatusOr<Sum> ReadDefinition(const Formula& formula, const Syntax& name,
                                     const Formula& definition) {
    // An argument is read where its call stands, so f(f(k)) is no recursion.
    if (const auto call = open_at_call_.find(name.text); call != open_at_call_.end()) {
      std::set<std::string> of_body = std::exchange(open_definitions_, call->second);
      absl::StatusOr<Sum> sum = Read(definition, definition.root);
      open_definitions_ = std::move(of_body);
      return sum;
    }
    if (!open_definitions_.insert(name.text).second) {
      return formula.Error(name, Cat(Quoted(name.text), " is defined in terms of itself"));
    }
    ASSIGN_OR_RETURN(Sum sum, Read(definition, definition.root));
    open_definitions_.erase(name.text);
    if (sum.size() == 1) sum.front().name = name.text;
    return sum;
  }

  absl::StatusOr<Sum> ReadOperator(const Formula& formula, const Syntax& part) {
    ASSIGN_OR_RETURN(Sum left, Read(formula, part.children[0]));
    ASSIGN_OR_RETURN(Sum right, Read(formula, part.children[1]));
    const bool adds = part.text == "+";
    if ((adds ? Products(left) + Products(right) : Products(left) * Products(right)) >
            kMostKernelProducts ||
        (!adds && Factors(left) + Factors(right) > kMostKernelFactors)) {
      return OverLimit(formula.place, ": multiplied out, a kernel may have at most ",
                       kMostKernelProducts, " summands of ", kMostKernelFactors, " kernels each");
    }
    if (adds) {
      left.insert(left.end(), right.begin(), right.end());
      return left;
    }
    if (part.text == "/") {
      size_t& divisor = right.front().products.front().amplitude;
      divisor = graph_.Divide(Graph::kOne, divisor);
    }
    Sum product;
    for (const Summand& a : left) {
      for (const Summand& b : right) product.push_back(Multiply(a, b));
    }
    return product;
  }

  Summand Multiply(const Summand& a, const Summand& b) {
    Summand result{Cat(a.name, a.name.empty() || b.name.empty() ? "" : " * ", b.name), {}};
    for (const gp::Product& first : a.products) {
      for (const gp::Product& second : b.products) {
        gp::Product& both = result.products.emplace_back(first);
        both.amplitude = graph_.Multiply(first.amplitude, second.amplitude);
        both.factors.insert(both.factors.end(), second.factors.begin(), second.factors.end());
      }
    }
    return result;
  }

  static size_t Products(const Sum& sum) {
    size_t count = 0;
    for (const Summand& summand : sum) count += summand.products.size();
    return count;
  }

  static size_t Factors(const Sum& sum) {
    size_t most = 0;
    for (const Summand& summand : sum) most = std::max(most, summand.products[0].factors.size());
    return most;
  }

  std::span<const NodeId> inputs_;
  // The model's, and a definition for each argument of each call of a function.
  Scope scope_;
  Binder binder_;
  Graph& graph_;
  std::map<std::string, bool> is_kernel_;
  std::set<std::string> open_definitions_;
  // For each argument of a call.
  std::map<std::string, std::set<std::string>> open_at_call_;
  int depth_ = 0;
};

// Gives repeated names the suffixes _1, _2...
std::vector<std::string> DistinctNames(const KernelExpander::Sum& sum) {
  std::vector<std::string> names;
  std::map<std::string, int> seen;
  for (const KernelExpander::Summand& summand : sum) {
    const bool repeated = std::ranges::count(sum, summand.name, &KernelExpander::Summand::name) > 1;
    const std::string name = summand.name.empty() ? "constant" : summand.name;
    names.push_back(repeated ? Cat(name, "_", ++seen[name]) : name);
  }
  return names;
}

// Drops the inputs that no factor reads, and lists the rest.
std::vector<size_t> KeepInputsRead(gp::Kernel& kernel, size_t inputs) {
  gp::InputSet read;
  for (const gp::Product& product : kernel.products) {
    for (const gp::Factor& factor : product.factors) read |= ~factor.ignored;
  }
  std::vector<size_t> kept;
  for (size_t i = 0; i < inputs; ++i) {
    if (read[i]) kept.push_back(i);
  }
  for (gp::Product& product : kernel.products) {
    for (gp::Factor& factor : product.factors) {
      const gp::InputSet ignored = std::exchange(factor.ignored, {});
      for (size_t i = 0; i < kept.size(); ++i) factor.ignored[i] = ignored[kept[i]];
    }
  }
  return kept;
}

}  // namespace

absl::StatusOr<BoundKernel> BindKernel(Graph& graph, const Formula& formula,
                                       std::span<const NodeId> inputs, const Scope& scope,
                                       const KeptRows& data) {
  KernelExpander expander(graph, inputs, scope, data);
  ASSIGN_OR_RETURN(const KernelExpander::Sum sum, expander.Read(formula, formula.root));
  if (expander.FirstKernel(formula.root) == nullptr) {
    return formula.Error(formula.root, "expected a kernel, as in amplitude^2 * matern32(scale)");
  }
  BoundKernel bound{.component_names = DistinctNames(sum)};
  const auto add_argument = [&](size_t node) {
    bound.arguments.push_back(node);
    return bound.arguments.size() - 1;
  };
  std::map<size_t, size_t> shared;
  const auto share_argument = [&](size_t node) {
    if (!shared.contains(node)) shared[node] = add_argument(node);
    return shared[node];
  };
  for (size_t component = 0; component < sum.size(); ++component) {
    for (gp::Product product : sum[component].products) {
      product.component = component;
      product.amplitude = add_argument(product.amplitude);
      for (gp::Factor& factor : product.factors) {
        factor.rate = share_argument(factor.rate);
        factor.form = share_argument(factor.form);
      }
      bound.kernel.products.push_back(std::move(product));
    }
  }
  bound.inputs = KeepInputsRead(bound.kernel, inputs.size());
  return bound;
}

}  // namespace steelyard
