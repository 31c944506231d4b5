// The fixed matrix of a Gaussian term, cut with its data's rows.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "core/model/term.h"

namespace steelyard {

// A view that lasts as long as the context that it was read in.
class FixedCovariance {
 public:
  // Refuses a matrix of the wrong size, and one whose kept part is not finite or not symmetric.
  static absl::StatusOr<FixedCovariance> Read(const std::string& name, const KeptRows& data,
                                              const TermContext& context);

  // For two kept rows. Mirror images that were rounded differently are averaged.
  double operator()(size_t i, size_t j) const { return 0.5 * (Stored(i, j) + Stored(j, i)); }

  // Of the matrix plus the variances, which may be empty. A matrix of systematic errors is often
  // singular, and rounded in its file, so it may fall short by 1e-4 of its mean diagonal.
  absl::Status CheckSemidefinite(std::span<const double> variances,
                                 const Execution& execution) const;

 private:
  FixedCovariance(const KeptRows& matrix, const KeptRows& data, Key key)
      : matrix_(matrix), data_(data), key_(std::move(key)) {}

  double Stored(size_t i, size_t j) const {
    return matrix_.table->columns[0]
        .numbers[data_.indices[i] * data_.table->rows() + data_.indices[j]];
  }
  std::string Describe(size_t i, size_t j) const;
  absl::Status CheckShape() const;
  absl::Status CheckEntries() const;

  const KeptRows& matrix_;
  const KeptRows& data_;
  Key key_;
};

}  // namespace steelyard
