// The quick way through text that is only numbers and separators, a line to a row. Whatever it
// turns down is left to the readers of records.h, which give the same numbers.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "core/io/tables/text/records.h"

namespace steelyard {

// How many lines there are, if each ends in a line break and may start with a number.
std::optional<size_t> CountPlainLines(std::string_view text);

// Takes lines of exactly one number for each column from `text`, starting at the byte `position`,
// and writes them from `row` on. Moves both past what it took.
void TakePlainLines(std::string_view text, Dialect dialect, std::span<double* const> columns,
                    size_t& position, size_t& row);

}  // namespace steelyard
