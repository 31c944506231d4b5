// The functions that formulas can call. Most are themselves formulas, expanded where they
// are called, so that they are staged and differentiated like the rest.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/formula/graph/curve.h"
#include "core/formula/graph/graph.h"
#include "core/formula/graph/routine.h"
#include "core/formula/language/syntax.h"

namespace steelyard {

// What a call's arguments must satisfy. Arguments that no parameter moves are an error if they
// do not; for the others, the function itself must give NaN.
struct Requirement {
  // A formula of the arguments, and the same in words. Both are part of the program.
  std::string_view test;
  std::string_view words;
};

// Makes the node for an integral over `variable`. `parts` are the integrand and the two limits, and
// `place` says where it is written.
using Integrator = absl::StatusOr<NodeId> (*)(Graph& graph, NodeId variable,
                                              std::array<NodeId, 3> parts,
                                              const std::string& place);

struct Function {
  // A call of names, and of keywords for the defaults.
  Formula signature;
  // Empty for a helper, which is not listed.
  std::string help;
  // One of these, unless the binder expands the function itself.
  std::optional<Formula> body = std::nullopt;
  std::optional<Op> op = std::nullopt;
  const Curve* curve = nullptr;
  const Routine* routine = nullptr;
  Integrator integrator = nullptr;

  std::span<const Requirement> requirements = {};

  const std::string& name() const { return signature.root.text; }
  const std::vector<Syntax>& arguments() const { return signature.root.children; }
};

// Filled once, from text that is part of the program, and then shared as const.
class Library {
 public:
  // The operations, integrals and the distributions. It is made in standard_library.cc.
  static const Library& Standard();

  // Formulas of users cannot call a name that begins with an underscore.
  void Define(std::string_view signature, std::string_view body, std::string_view help = {},
              std::span<const Requirement> requirements = {});
  void Define(std::string_view signature, const Curve* curve);
  void Define(std::string_view signature, const Routine* routine);
  void Define(std::string_view signature, Integrator integrator, std::string_view help);

  // Null if there is none.
  const Function* Find(std::string_view name) const;
  // In the order of their definitions.
  const std::vector<Function>& functions() const { return functions_; }
  std::vector<std::string> PublicNames() const;

 private:
  Function& Declare(std::string_view signature, std::string_view help);

  std::vector<Function> functions_;
  std::map<std::string, size_t, std::less<>> positions_;
};

}  // namespace steelyard
