// The data beside the reweighted bank, in the form that figures and predictions need.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/terms/bank/bank_term.h"

namespace steelyard {

// Something to plot rows against: an axis or stratum of a term, or a column that an unbinned
// term's density reads, in even bins.
struct Coordinate {
  Axis axis;
  // For each row in the likelihood. On an axis of levels, the level's place.
  std::vector<double> data = {};
  std::vector<double> bank = {};
};

// The rows of one Coordinate, in its bins.
struct Projection {
  std::vector<double> observed;
  std::vector<double> expected;
  // Of `expected`, from the bank's finite size.
  std::vector<double> variance;
  std::vector<double> bank_rows;
};

// It holds memory for each bank row, and simulates a simulated table again. The model must outlive
// it.
class BankView {
 public:
  // `term` must be a BankTerm.
  static absl::StatusOr<BankView> Make(const Model& model, size_t term,
                                       const Execution& execution = {});

  const std::vector<Coordinate>& coordinates() const { return coordinates_; }
  // The place in its table of each bank row in the likelihood. They increase.
  const std::vector<uint32_t>& bank_rows() const { return bank_rows_; }

  // For each of bank_rows(), the count of data that it stands for.
  std::vector<double> Weights(std::span<const double> point, const Execution& execution = {}) const;

  static Projection Project(const Coordinate& coordinate, std::span<const double> weights);

 private:
  const BankTerm* term_ = nullptr;
  std::vector<Coordinate> coordinates_;
  std::vector<uint32_t> bank_rows_;
};

}  // namespace steelyard
