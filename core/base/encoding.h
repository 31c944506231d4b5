// Readers of tables spell out bytes that are not UTF-8, as in \xe9. That does no harm until a model
// reads such a name or cell, which would then match nothing that its user can type.
#pragma once

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"

namespace steelyard {

inline constexpr std::string_view kNotUtf8 =
    "which is not UTF-8. Save the file again with the encoding UTF-8";

inline bool HasStrayBytes(std::string_view text) {
  for (size_t at = text.find("\\x"); at != std::string_view::npos; at = text.find("\\x", at + 1)) {
    const std::string_view digits = text.substr(at + 2, 2);
    if (digits.size() == 2 && digits[0] >= '8' && std::ranges::all_of(digits, absl::ascii_isxdigit))
      return true;
  }
  return false;
}

}  // namespace steelyard
