// What the names in a model's formulas mean, apart from the columns of a table.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/numbers.h"
#include "core/formula/language/library.h"
#include "core/formula/language/syntax.h"

namespace steelyard {

// An element of the point, or else a fixed value.
struct Variable {
  std::optional<size_t> index = std::nullopt;
  double value = kNaN;
};

// Parameters that a formula picks from by a column, as in offset[survey].
struct Family {
  // By each level's text. A level that is a number is written by FormatNumber.
  std::map<std::string, Variable, std::less<>> members;
  // The value at any other level.
  double otherwise = kNaN;
};

struct Scope {
  template <typename Value>
  using ByName = std::map<std::string, Value, std::less<>>;

  const Library* library = &Library::Standard();
  ByName<Variable> parameters = {};
  ByName<Family> families = {};
  ByName<Formula> definitions = {};
  // Parameters that cannot be used here, each with the reason.
  ByName<std::string> barred = {};
};

}  // namespace steelyard
