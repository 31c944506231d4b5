#include "core/formula/language/library.h"

namespace steelyard {

Function& Library::Declare(std::string_view signature, std::string_view help) {
  Formula parsed = Formula::Parse(std::string(signature), "built-in").value();
  positions_[parsed.root.text] = functions_.size();
  return functions_.emplace_back(
      Function{.signature = std::move(parsed), .help = std::string(help)});
}

void Library::Define(std::string_view signature, std::string_view body, std::string_view help,
                     std::span<const Requirement> requirements) {
  Function& function = Declare(signature, help);
  function.body = Formula::Parse(std::string(body), std::string(signature)).value();
  function.requirements = requirements;
}

void Library::Define(std::string_view signature, const Routine* routine) {
  Declare(signature, "").routine = routine;
}

void Library::Define(std::string_view signature, const Curve* curve) {
  Declare(signature, "").curve = curve;
}

void Library::Define(std::string_view signature, Integrator integrator, std::string_view help) {
  Declare(signature, help).integrator = integrator;
}

const Function* Library::Find(std::string_view name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &functions_[found->second];
}

std::vector<std::string> Library::PublicNames() const {
  std::vector<std::string> names;
  for (const Function& function : functions_) {
    if (!function.name().starts_with('_')) names.push_back(function.name());
  }
  return names;
}

}  // namespace steelyard
