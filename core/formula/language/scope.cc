#include "core/formula/language/scope.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/text.h"

namespace steelyard {
namespace {

// More would bury the first, and let the analyses of a long-lived model grow it.
constexpr size_t kMostRemarks = 20;

absl::Status CheckArguments(const Formula& signature) {
  std::set<std::string> names;
  for (const Syntax& argument : signature.root.children) {
    if (argument.kind != Syntax::Kind::kName && argument.kind != Syntax::Kind::kKeyword)
      return signature.Error(argument, "expected the name of an argument");
    if (!names.insert(argument.text).second)
      return signature.Error(argument, Cat("the argument ", Quoted(argument.text), " comes twice"));
  }
  return absl::OkStatus();
}

}  // namespace

void Remarks::Add(std::string remark) {
  const std::scoped_lock lock(mutex_);
  if (remarks_.size() < kMostRemarks && std::ranges::count(remarks_, remark) == 0)
    remarks_.push_back(std::move(remark));
}

std::vector<std::string> Remarks::All() const {
  const std::scoped_lock lock(mutex_);
  return remarks_;
}

absl::Status Scope::Define(const std::string& key, Formula body) {
  const absl::StatusOr<Formula> head = Formula::Parse(key, body.place);
  const bool is_name = head.ok() && head->root.kind == Syntax::Kind::kName;
  const bool is_call = head.ok() && head->root.kind == Syntax::Kind::kCall;
  if ((!is_name && !is_call) || head->root.text == "and" || head->root.text == "or" ||
      (is_name && key != head->root.text && !key.starts_with('`'))) {
    return BadInput(body.place, ": ", Quoted(key),
                    " is no valid name. Use letters, digits and _, as in flux_2, or write a "
                    "function, as in \"taper(m, low)\"");
  }
  const std::string& name = head->root.text;
  if (definitions.contains(name) || functions.contains(name) ||
      (is_call && library->Find(name) != nullptr))
    return BadInput(body.place, ": the name ", Quoted(name), " already has a meaning");
  if (is_name) {
    definitions[name] = std::move(body);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(CheckArguments(*head));
  functions[name] = {.signature = *head, .help = "", .body = std::move(body)};
  return absl::OkStatus();
}

}  // namespace steelyard
