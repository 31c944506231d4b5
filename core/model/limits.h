#pragma once

#include <cstddef>

namespace steelyard {

// What one model may ask for. Each is checked before the memory is taken.
struct ModelLimits {
  // For its simulated tables, its own columns, and one evaluation.
  size_t bytes = size_t{8} << 30;
  size_t parameters = 1'000'000;
  size_t terms = 1'000;
  size_t simulated_rows = 1'000'000'000;
  // The product over a term's axes and strata.
  size_t bins = 100'000'000;
};

}  // namespace steelyard
