// The first touch of fresh memory can take longer than parsing what goes into it. So large
// buffers are made once, and on huge pages where the system has them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace steelyard {

// Resizes an empty column.
void AllocateNumbers(std::vector<double>& numbers, size_t rows);

// Appends to a file of unknown length. Once it is large, it takes the addresses for `most_bytes`,
// which cost no memory until they are filled, and is never moved again.
void AppendBytes(std::string& bytes, std::string_view piece, size_t most_bytes);

}  // namespace steelyard
