// Turns formulas into nodes of a graph, giving each name its meaning.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/table.h"
#include "core/formula/graph/graph.h"
#include "core/formula/language/distributions.h"
#include "core/formula/language/scope.h"

namespace steelyard {

// Of one term's graph, with every definition and function expanded.
inline constexpr size_t kMostNodes = 1'000'000;

// Up to this many members of a family stay in registers, as scalars. More are gathered from memory.
inline constexpr size_t kMostScalarMembers = 16;

using Bindings = std::vector<std::pair<std::string_view, NodeId>>;

// A distribution with its arguments, as in a prior.
struct BoundDistribution {
  const Distribution* distribution = nullptr;
  std::vector<NodeId> arguments = {};

  NodeId LogDensity(Graph& graph, NodeId x) const;
  NodeId LogCdf(Graph& graph, NodeId x) const;
  NodeId LogCcdf(Graph& graph, NodeId x) const;
  NodeId Quantile(Graph& graph, NodeId probability) const;
  NodeId Valid(Graph& graph) const;
  NodeId Low(Graph& graph) const;
  NodeId High(Graph& graph) const;
};

// Binds a formula that is part of the program, whose only names are `bindings`.
NodeId Expand(Graph& graph, std::string_view text, const Bindings& bindings,
              const Library& library = Library::Standard());

// Calls a function of the library with all its arguments.
NodeId Call(Graph& graph, const Library& library, const Function& function,
            std::span<const NodeId> arguments);

// A call of a function of the library, in a formula of the user's.
struct BoundCall {
  std::string function;
  // For multi_normal_lpdf: each value less its mean given those before it, and then its variance.
  std::vector<NodeId> arguments;
  NodeId value;
  // The first argument, if it is a name.
  std::string subject = {};
};

// Holds references to all that it is made from.
class Binder {
 public:
  // `table` may be null. `table_name` is for messages.
  Binder(Graph& graph, const Scope& scope, const Table* table = nullptr,
         std::string table_name = "");

  Graph& graph() const { return graph_; }
  // From now on, adds the calls outside integrals to `calls`.
  void RecordCalls(std::vector<BoundCall>& calls) { calls_ = &calls; }

  absl::StatusOr<NodeId> Bind(const Formula& formula) { return Bind(formula, formula.root); }
  absl::StatusOr<NodeId> Bind(const Formula& formula, const Syntax& part);

  // Fails, with a caret under the parameter, unless the result depends on columns alone.
  // `role` is as in "an axis".
  absl::StatusOr<NodeId> BindColumns(const Formula& formula, std::string_view role);

  absl::StatusOr<BoundDistribution> BindDistribution(const Formula& formula);

  // Matches a call's arguments to a signature's, by position or keyword, less the first
  // `skipped` of the signature. Those left to their defaults are null.
  static absl::StatusOr<std::vector<const Syntax*>> Match(const Formula& formula,
                                                          const Syntax& call,
                                                          const Syntax& signature,
                                                          size_t skipped = 0);

  // The text column that `part` names, directly or through definitions, if it does.
  std::optional<size_t> TextColumn(const Syntax& part) const;

 private:
  friend NodeId Expand(Graph&, std::string_view, const Bindings&, const Library&);
  friend NodeId Call(Graph&, const Library&, const Function&, std::span<const NodeId>);

  // An argument of the function that is being bound, or the variable of an integral.
  struct Local {
    std::string name;
    NodeId node = Graph::kZero;
    // If set, the name stands for this column, which may hold no numbers.
    std::optional<size_t> text_column = std::nullopt;

    auto operator<=>(const Local&) const = default;
  };

  absl::StatusOr<NodeId> BindPart(const Formula& formula, const Syntax& part);
  absl::StatusOr<NodeId> BindOperator(const Formula& formula, const Syntax& part);

  // In binder_calls.cc.
  absl::StatusOr<NodeId> BindCall(const Formula& formula, const Syntax& call);
  absl::StatusOr<NodeId> BindModelFunction(const Formula& formula, const Syntax& call,
                                           const Function& function);
  absl::StatusOr<NodeId> BindIntegral(const Formula& formula, const Syntax& call,
                                      std::span<const Syntax* const> parts, Integrator integrator);
  absl::StatusOr<NodeId> BindInterpolation(const Formula& formula,
                                           std::span<const Syntax* const> parts);
  absl::StatusOr<NodeId> BindMultiNormal(const Formula& formula,
                                         std::span<const Syntax* const> parts);
  absl::StatusOr<std::vector<NodeId>> BindList(const Formula& formula, const Syntax& list,
                                               size_t length, std::string_view what);
  // Fails if the test is a constant that does not hold. One that reads columns is left to the
  // graph.
  absl::Status Require(const Formula& formula, const Syntax& call,
                       Graph::RowRequirement requirement);

  // In binder_names.cc.
  absl::StatusOr<NodeId> BindName(const Formula& formula, const Syntax& name);
  absl::StatusOr<NodeId> BindNumbers(const Formula& formula, const Syntax& name, size_t column);
  absl::StatusOr<NodeId> BindDate(const Formula& formula, const Syntax& name);
  absl::StatusOr<NodeId> BindDefinition(const Formula& formula, const Syntax& name);
  absl::StatusOr<NodeId> BindMember(const Formula& formula, const Syntax& index);
  absl::StatusOr<NodeId> BindTextMatch(const Formula& formula, const Syntax& name,
                                       const std::string& text);
  // Whether two parts are equal, if their numbers could not tell: they are text or identifiers.
  absl::StatusOr<std::optional<NodeId>> BindIdentity(const Formula& formula, const Syntax& left,
                                                     const Syntax& right);
  absl::Status UnknownName(const Formula& formula, const Syntax& name) const;
  void RemarkOnAbsence(const Formula& formula, const Column& column, const std::string& text) const;
  const Local* FindLocal(const std::string& name) const;
  std::vector<std::string> ScopeNames() const;
  std::optional<size_t> FindColumn(const std::string& name) const;
  NodeId NodeOf(const Variable& variable);
  absl::StatusOr<NodeId> BindPlace(const Formula& formula, const Syntax& key,
                                   const std::shared_ptr<const LevelSet>& levels);
  NodeId Pick(const Family& family, NodeId place);

  Graph& graph_;
  const Scope& scope_;
  const Table* table_;
  std::string table_name_;
  // Set while a formula of the program's own is bound.
  const Bindings* bindings_ = nullptr;
  // The innermost come last.
  std::vector<Local> locals_;
  std::map<std::string, NodeId, std::less<>> bound_definitions_;
  std::map<std::pair<std::string, std::vector<Local>>, NodeId> bound_calls_;
  // These take as long to make as a family is large.
  std::map<std::pair<const LevelSet*, size_t>, NodeId> places_of_labels_;
  std::map<std::pair<const Family*, NodeId>, NodeId> picked_;
  std::set<std::string, std::less<>> open_definitions_;
  // The integrals that vary, and their multiples.
  std::set<NodeId> integrals_;
  std::vector<BoundCall>* calls_ = nullptr;
  int open_integrals_ = 0;
  int depth_ = 0;
};

}  // namespace steelyard
