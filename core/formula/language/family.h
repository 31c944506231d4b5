// Parameters that a formula picks from by a column, as in offset[survey].
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/numbers.h"
#include "core/formula/graph/routine.h"

namespace steelyard {

// An element of the point, or else a fixed value.
struct Variable {
  std::optional<size_t> index = std::nullopt;
  double value = kNaN;
};

// The number that a text spells, if it is one.
std::optional<double> NumberIn(std::string_view text);

// The distinct values of a column, each with its place. As a routine, it gives the place of a
// number, or NaN.
class LevelSet final : public Routine {
 public:
  // A level that is a number is written by FormatNumber.
  explicit LevelSet(std::vector<std::string> names);
  LevelSet(const LevelSet&) = delete;

  const std::vector<std::string>& names() const { return names_; }

  std::optional<size_t> Find(std::string_view name) const;
  // 7 stands for 007 only if no other level has that number.
  std::optional<size_t> Find(double number) const;

  void Run(std::span<const Argument> arguments, size_t count,
           const Outputs& outputs) const override;

 private:
  std::vector<std::string> names_;
  // The places, in the order of their names.
  std::vector<uint32_t> by_name_;
  absl::flat_hash_map<double, uint32_t> by_number_;
};

struct Family {
  static Family Of(const std::map<std::string, Variable>& members, double otherwise = kNaN);

  // Families with the same `by` share these, so that their rows look each place up once.
  std::shared_ptr<const LevelSet> levels;
  // One for each level. The free ones are consecutive elements of the point.
  std::vector<Variable> members = {};
  // The value at any other level, if no member is free.
  double otherwise = kNaN;
};

}  // namespace steelyard
