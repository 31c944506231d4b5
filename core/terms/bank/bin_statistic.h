// The log-likelihood of a histogram, given the bank's weights in its bins. Immutable.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/formula/runtime/row_function.h"
#include "core/terms/bank/binning.h"

namespace steelyard {

class BinStatistic {
 public:
  // Arrays in the order of order(), with room for kLanes values more.
  struct Arrays {
    // As in BinWeights.
    const double* log_total;
    const double* spread;
    // exp(log_total), if it is known. Only the bins with data then need a log_total.
    const double* total = nullptr;
    // If not null, these get the derivatives by log_total and spread.
    double* by_log_total = nullptr;
    double* by_spread = nullptr;
  };

  // Bins without bank rows are left out. `stratum_data` is as in Binning.
  BinStatistic(v1::BinnedTerm::Statistic statistic, v1::BinnedTerm::Normalization normalization,
               std::span<const Bin> bins, std::span<const size_t> stratum_data);

  // The bins that take part, as places in `bins`.
  const std::vector<uint32_t>& order() const { return order_; }
  // How many of them are compared by the statistic's full formula.
  size_t bins_with_data() const { return formulas_[0].rows(); }
  size_t bytes() const;

  double Evaluate(const Arrays& arrays) const;

  // Writes each bin's expected count, and for the bins with data its logarithm too.
  void Expect(const Arrays& arrays, double* expected, double* log_expected) const;

 private:
  // Bins of one stratum.
  struct Range {
    size_t begin = 0;
    size_t end = 0;

    std::span<const double> Of(const double* values) const { return {values + begin, end - begin}; }
  };
  struct Stratum {
    // Among the bins with data, and among those without.
    std::array<Range, 2> ranges;
    double data = 0;
  };

  bool normalized_;
  std::vector<uint32_t> order_;
  std::vector<Stratum> strata_;
  // For the bins with data, which come first, and for the rest, whose formula is much cheaper.
  std::array<RowFunction, 2> formulas_;
};

}  // namespace steelyard
