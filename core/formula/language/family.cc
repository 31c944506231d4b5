#include "core/formula/language/family.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/base/text.h"

namespace steelyard {

std::optional<double> NumberIn(std::string_view text) {
  double number = 0;
  const bool is_number = absl::SimpleAtod({text.data(), text.size()}, &number);
  return is_number && !std::isnan(number) ? std::optional(number) : std::nullopt;
}

LevelSet::LevelSet(std::vector<std::string> names)
    : names_(std::move(names)), by_name_(names_.size()) {
  std::iota(by_name_.begin(), by_name_.end(), 0);
  std::ranges::stable_sort(by_name_, [&](uint32_t a, uint32_t b) { return names_[a] < names_[b]; });
  std::set<double> shared;
  for (uint32_t place = 0; place < names_.size(); ++place) {
    const std::optional<double> number = NumberIn(names_[place]);
    if (number && !by_number_.emplace(*number, place).second) shared.insert(*number);
  }
  for (const double number : shared) {
    by_number_.erase(number);
    if (const std::optional<size_t> plain = Find(FormatNumber(number))) by_number_[number] = *plain;
  }
}

std::optional<size_t> LevelSet::Find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(
      by_name_, name, {}, [&](uint32_t place) -> std::string_view { return names_[place]; });
  if (found == by_name_.end() || names_[*found] != name) return std::nullopt;
  return *found;
}

std::optional<size_t> LevelSet::Find(double number) const {
  const auto found = by_number_.find(number);
  if (found == by_number_.end()) return std::nullopt;
  return found->second;
}

void LevelSet::Run(std::span<const Argument> arguments, size_t count,
                   const Outputs& outputs) const {
  for (size_t row = 0; row < count; ++row) {
    const std::optional<size_t> place = Find(arguments[0][row]);
    outputs[0][row] = place ? static_cast<double>(*place) : kNaN;
  }
}

Family Family::Of(const std::map<std::string, Variable>& members, double otherwise) {
  Family family{.levels = nullptr, .otherwise = otherwise};
  std::vector<std::string> names;
  for (const auto& [name, variable] : members) {
    names.push_back(name);
    family.members.push_back(variable);
  }
  family.levels = std::make_shared<const LevelSet>(std::move(names));
  return family;
}

}  // namespace steelyard
