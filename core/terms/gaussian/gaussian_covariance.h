// The `covariance` of a Gaussian term: fixed matrices, cut with its data's rows, and their factors.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/model/term.h"

namespace steelyard {

// A sum of matrix tables times constants. It lasts as long as the context that it was read in.
class FixedCovariance {
 public:
  // Refuses a matrix of the wrong size, and one whose kept part is not finite or not symmetric.
  static absl::StatusOr<FixedCovariance> Read(const std::string& name, const KeptRows& data,
                                              const TermContext& context);

  // As in "the matrix 'stat'".
  std::string name() const;

  void Multiply(double multiple);
  void Add(const FixedCovariance& other);

  // For two kept rows. Mirror images that were rounded differently are averaged.
  double operator()(size_t i, size_t j) const;

  // Of the matrix plus the variances, which may be empty. A matrix of systematic errors is often
  // singular, and rounded in its file, so it is allowed to fall a little short.
  absl::Status CheckSemidefinite(std::span<const double> variances,
                                 const Execution& execution) const;
  // `groups` has the group of each kept row.
  absl::Status CheckIndependent(std::span<const uint32_t> groups) const;

 private:
  struct Part {
    const KeptRows* matrix;
    double multiple;
  };

  FixedCovariance(const KeptRows& matrix, const KeptRows& data, Key key)
      : parts_{{&matrix, 1}}, data_(&data), key_(std::move(key)) {}

  double Stored(const KeptRows& matrix, size_t i, size_t j) const {
    return matrix.table->columns[0]
        .numbers[data_->indices[i] * data_->table->rows() + data_->indices[j]];
  }
  std::string Describe(double value, size_t i, size_t j) const;
  absl::Status CheckShape(const KeptRows& matrix) const;
  absl::Status CheckEntries(const KeptRows& matrix) const;

  std::vector<Part> parts_;
  const KeptRows* data_;
  Key key_;
};

struct CovarianceSummand {
  // It does not vary by row.
  NodeId factor;
  FixedCovariance matrix;
};

// `text` is the name of a table, or a formula that is linear in some. Matrices with constant
// factors are added up, so at most one factor is constant, and that one is 1.
absl::StatusOr<std::vector<CovarianceSummand>> BindCovariance(Graph& graph, const std::string& text,
                                                              const KeptRows& data,
                                                              const TermContext& context);

}  // namespace steelyard
