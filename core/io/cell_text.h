// What the text of one cell means, and how to write text so that it stays text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace steelyard {

// The number that all of `text` spells. Beyond C's forms it knows Fortran's 1.0D+02 and the
// typographic minus sign.
std::optional<double> SpelledNumber(std::string_view text, char decimal_mark = '.');

// Empty, or one of the usual marks of a missing value, such as NA.
bool IsMissingMark(std::string_view text);

// The number of a cell that holds text: 1 for True, 0 for False, and otherwise NaN.
double NumberOfWord(std::string_view text);

// Protobuf refuses strings that are not UTF-8, so stray bytes are spelled out, as in \xe9.
std::string ValidUtf8(std::string_view bytes);

// A spreadsheet runs a cell that starts with = + - or @ as a formula, unless an apostrophe comes
// first. These add that apostrophe where it is needed, and take it away again.
std::string GuardFormula(std::string_view text);
std::string_view UnguardFormula(std::string_view text);

}  // namespace steelyard
