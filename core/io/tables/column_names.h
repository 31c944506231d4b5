// Names for the columns of files.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace steelyard {

// An unnamed column is called after its place, as in column_3. Columns that share a name all get
// a number, as in x_1 and x_2, so that no formula reads one of them by chance.
std::vector<std::string> DistinctNames(std::vector<std::string> names);

// For each of a file's columns, its place among those of the first file of the table.
absl::StatusOr<std::vector<size_t>> MatchColumns(std::string_view file,
                                                 std::span<const std::string> names,
                                                 std::string_view first_file,
                                                 std::span<const std::string> first_names);

// Readers of chain files know no quotes, and take a dot for the start of an index. So in those
// files such characters are written as in a URL: `offset[a.csv]` becomes `offset[a%2Ecsv]`. The
// first line of the file then starts with kChainFileMark, which tells our own reader to undo it.
inline constexpr std::string_view kChainFileMark = "# generator = steelyard";
std::string EncodeChainName(std::string_view name);
std::string DecodeChainName(std::string_view name);

}  // namespace steelyard
