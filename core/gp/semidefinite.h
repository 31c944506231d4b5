// Draws from a normal distribution whose covariance may be singular, as it is on a fine grid.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/parallel.h"
#include "core/base/random.h"

namespace steelyard::gp {

// A Cholesky factorisation that takes the largest remaining variance first, and stops when none
// is above rounding error. So it asks for only as many columns as the matrix has rank.
class SemidefiniteRoot {
 public:
  using ColumnSource = absl::FunctionRef<void(size_t index, std::span<double> column)>;

  // The covariance is a difference of numbers of about `scale`, which sets its rounding error.
  void Factorize(std::span<const double> diagonal, ColumnSource source, double scale,
                 const Execution& execution = {});

  // Adds `multiple` times a draw to `sum`.
  void AddDraw(Random& random, double multiple, std::span<double> sum) const;

 private:
  std::vector<double> remaining_;
  // rank x size.
  std::vector<double> columns_;
};

}  // namespace steelyard::gp
