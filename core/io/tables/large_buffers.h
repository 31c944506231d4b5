// The first touch of fresh memory can take longer than parsing what goes into it. So large
// buffers are made once, and on huge pages where the system has them.
#pragma once

#include <cstddef>
#include <vector>

namespace steelyard {

// Resizes an empty column.
void AllocateNumbers(std::vector<double>& numbers, size_t rows);

}  // namespace steelyard
