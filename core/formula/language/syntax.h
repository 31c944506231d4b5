// The text of a formula, and its syntax tree.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace steelyard {

inline constexpr size_t kLongestFormula = 1'000'000;
// Of brackets, calls and signs inside one another.
inline constexpr int kDeepestNesting = 200;
// Of the whole tree, in which a sum of n terms is n deep. Definitions count where they are used.
inline constexpr int kDeepestFormula = 1'500;

struct Syntax {
  enum class Kind : uint8_t {
    kNumber,
    kString,
    kName,
    kCall,      // text(children...)
    kOperator,  // `text` is one of + - * / ^ < <= > >= == != and or not; - may have one child.
    kList,      // [children...]
    kIndex,     // text[children[0]]
    kKeyword,   // text = children[0], as an argument
  };

  Kind kind = Kind::kNumber;
  std::string text = {};
  double number = 0;
  std::vector<Syntax> children = {};
  // Where it stands in the formula, in bytes.
  size_t offset = 0;
  int depth = 1;
};

struct Formula {
  // `place` leads every error, as in "toy.toml:12: define.M". Parsing begins at byte `start`.
  static absl::StatusOr<Formula> Parse(std::string text, std::string place, size_t start = 0);

  // The place and the message, then the formula with a caret under `offset`.
  absl::Status Error(size_t offset, std::string_view message) const;
  absl::Status Error(const Syntax& at, std::string_view message) const {
    return Error(at.offset, message);
  }

  std::string text;
  std::string place;
  Syntax root = {};
};

}  // namespace steelyard
