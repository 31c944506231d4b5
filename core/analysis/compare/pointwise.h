// A model's observations, and the log-likelihood of each given the others.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/model/model.h"

namespace steelyard {

// This limit on draws times observations keeps their log-likelihoods within 400 MB.
inline constexpr size_t kMostPointwiseValues = 50'000'000;

// The observations of every term with data and a weight other than 0, in the order of the terms'
// names. A term without data is an outside constraint, which is never left out. The model must
// outlive this.
class Observations {
 public:
  struct OfTerm {
    size_t term;
    size_t count;
  };

  // The likelihood must not vanish at `point`.
  Observations(const Model& model, std::span<const double> point, const Execution& execution);

  const std::vector<OfTerm>& terms() const { return terms_; }
  size_t size() const { return size_; }

  // Returns size() weighted log-likelihoods for the first draw, then for the second, and so on.
  absl::StatusOr<std::vector<double>> LogLikelihoods(Draws draws, const Execution& execution) const;

  // A row for each of a term's observations: the rows of its data, or its bins. It has no columns
  // if they are neither.
  Table Describe(const OfTerm& term, const Execution& execution) const;
  // The text column `term`.
  Column TermNames() const;

 private:
  const Model& model_;
  std::vector<OfTerm> terms_;
  size_t size_ = 0;
};

}  // namespace steelyard
