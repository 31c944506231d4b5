// The log-likelihood of some groups of rows, given each group's sums of weights. Immutable.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "core/formula/runtime/row_function.h"

namespace steelyard {

// A bin, a stratum, or the samples of one event.
struct Group {
  // Its place in a Grid, where the last axis varies fastest.
  uint32_t cell = 0;
  uint32_t stratum = 0;
  // The data in it, and the weighted rows.
  size_t data = 0;
  size_t rows = 0;
};

// A group's log-likelihood, as formulas. The group has k data and n rows, and expects mu. v is the
// variance of mu that comes from the rows being finitely many, over mu^2.
struct Statistic {
  // This one also has log_mu, which keeps the far tails right.
  std::string_view with_data;
  std::string_view without_data = with_data;
  // Named parts of the formulas, each of which may use those before it.
  std::vector<std::pair<std::string_view, std::string_view>> definitions = {};
  // Groups with fewer data or rows count as having no data.
  size_t fewest = 1;
  // If set, mu is scaled to add up to the data in each stratum. Otherwise it is the sum of w.
  bool normalized = false;
  // For each stratum, data in no group that count in that scaling all the same.
  std::vector<size_t> other_data = {};
  // More names for the formulas: nodes of `graph`, which may read parameters.
  Graph graph = {};
  std::vector<std::pair<std::string_view, NodeId>> names = {};
};

class GroupFormula {
 public:
  // Arrays in the order of order(), with room for kLanes values more.
  struct Arrays {
    // log(sum of w), and (sum of w^2) / (sum of w)^2.
    const double* log_total;
    const double* spread;
    // The sum of w, if it is known. Only the groups with data then need a log_total.
    const double* total = nullptr;
    // If not null, these get the derivatives by log_total and spread.
    double* by_log_total = nullptr;
    double* by_spread = nullptr;
    // If not null, gets each group's log-likelihood.
    double* values = nullptr;
  };

  // Groups without rows are left out.
  GroupFormula(const Statistic& statistic, std::span<const Group> groups);

  // The groups that take part, as places in `groups`. Those with data come first.
  const std::vector<uint32_t>& order() const { return order_; }
  size_t groups_with_data() const { return formulas_[0].rows(); }
  bool reads_rows() const { return reads_rows_; }
  bool reads_spread() const { return reads_spread_; }
  bool reads_parameters() const { return formulas_[0].totals() + formulas_[1].totals() > 0; }
  size_t bytes() const;

  // With the derivatives, it also adds those by the parameters that it reads to `gradient`.
  double Evaluate(std::span<const double> point, const Arrays& arrays,
                  std::span<double> gradient = {}) const;

  // Writes each group's mu, and for the groups with data its logarithm too.
  void Expect(const Arrays& arrays, double* expected, double* log_expected) const;

 private:
  // Groups of one stratum.
  struct Range {
    size_t begin = 0;
    size_t end = 0;
    std::span<const double> Of(const double* values) const { return {values + begin, end - begin}; }
  };
  struct Stratum {
    // Among the groups with data, and among those without.
    std::array<Range, 2> ranges;
    double data = 0;
  };

  RowFunction Compile(const Statistic& statistic, std::span<const Group> groups,
                      std::span<const uint32_t> chosen, bool with_data);
  void PullBackExpected(const double* expected, double* by_log_total) const;

  bool normalized_;
  bool reads_rows_ = false;
  bool reads_spread_ = false;
  std::vector<uint32_t> order_;
  std::vector<Stratum> strata_;
  // For the groups with data, and for the rest, whose formula is much cheaper.
  std::array<RowFunction, 2> formulas_;
};

}  // namespace steelyard
