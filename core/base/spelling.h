// Finds the word that a user may have meant. Case is ignored.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace steelyard {

// The word that the fewest edits make of `word`, however many they are. Null if there is none.
const std::string* Nearest(std::string_view word, std::span<const std::string> known);

// Whether a slip of the hand explains the difference.
bool IsClose(std::string_view word, std::string_view other);

// Whether `word` is the start of `other`, and long enough for that to be no accident.
bool IsAbbreviation(std::string_view word, std::string_view other);

}  // namespace steelyard
