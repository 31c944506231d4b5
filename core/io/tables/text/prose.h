// Tells the prose above a table from its header. A sentence with a word for each column would
// otherwise name them, and a model that reads `co2` might get the date.
#pragma once

#include <string_view>

namespace steelyard {

// It starts with a capital, and has a sentence's last mark or a word such as "of".
bool IsSentence(std::string_view line);

// The wider test for comments, where prose is the rule. It errs towards prose, which only costs
// an error that asks for `names`.
bool MayBeProse(std::string_view line);

// As in "Source: NOAA" or "seed = 1", but not "columns: x y".
bool IsSetting(std::string_view line);

}  // namespace steelyard
