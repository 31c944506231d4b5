// A model's free parameters: their priors, and the spaces that a point can be written in.
// Immutable and thread-safe. Every span has one value for each parameter.
#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/base/table.h"
#include "core/formula/runtime/row_function.h"
#include "core/formula/runtime/scalar_function.h"
#include "core/model/bounds.h"

namespace steelyard {

// The free members of one entry of [parameters], and their prior as a formula with a row for each.
// A parameter without `by` is a block of one.
struct ParameterBlock {
  // A node of `graph` for one member, as a formula of parameters alone.
  NodeId OfMember(NodeId root, size_t member, Graph& into) const;

  // Among the elements of the point.
  size_t first = 0;
  size_t size = 0;
  // What the prior reads of each member. The first column counts them.
  Table members = {};
  Graph graph = {};
  NodeId log_density = Graph::kZero;
  // Of a point in which the members' own elements are probabilities.
  NodeId quantile = Graph::kZero;
  // False for `flat()` with an infinite bound.
  bool proper = true;
  // A member's two bounds are one point.
  bool periodic = false;
};

class Parameters : public Bounds {
 public:
  // What `require` does to the prior.
  struct Conditions {
    // 1 where all of them hold.
    ScalarFunction hold = {};
    // The log of the part of the prior that they keep, and its standard error.
    double log_share = 0;
    double error = 0;
  };

  Parameters() = default;
  // Each block's prior may read the blocks before it.
  static absl::StatusOr<Parameters> Compile(Bounds bounds, std::vector<ParameterBlock> blocks,
                                            const Execution& execution);
  void set_conditions(std::optional<Conditions> conditions) { conditions_ = std::move(conditions); }

  bool is_periodic(size_t index) const { return periodic_[index]; }
  // False for `flat()` with an infinite bound.
  bool has_proper_prior(size_t index) const { return proper_[index]; }
  // Whether it is one of so many members of a `by` that they are not looked at one by one.
  bool is_in_large_block(size_t index) const;

  const std::optional<Conditions>& conditions() const { return conditions_; }
  bool MeetsConditions(std::span<const double> point) const;

  // Normalised; -inf outside the bounds, and where a condition fails. Sets `gradient` unless it is
  // empty.
  double LogPrior(std::span<const double> point, std::span<double> gradient) const;

  // The sum of these parameters' own log-priors, with its gradient.
  absl::StatusOr<ScalarFunction> LogPriorOf(std::span<const size_t> indices) const;

  // Each parameter's prior quantile. NaN where the prior is not proper. The point may fail the
  // conditions. It may work in place.
  void FromUnitCube(std::span<const double> cube, std::span<double> point) const;

  // One parameter's ParameterBlock::quantile, as a node of `graph`.
  NodeId QuantileOf(size_t index, Graph& graph) const;

  // Held for the priors of large blocks.
  size_t bytes() const;

 private:
  // A small block's are scalars, and a large one's are rows.
  struct Quantiles {
    ScalarFunction of_scalars = {};
    std::optional<RowFunction> of_rows = std::nullopt;
  };

  const ParameterBlock& BlockOf(size_t index) const;

  std::vector<ParameterBlock> blocks_;
  std::vector<bool> proper_;
  std::vector<bool> periodic_;
  // Of all the small blocks, and of each large one.
  ScalarFunction log_prior_;
  std::vector<RowFunction> log_priors_of_rows_;
  // One for each block.
  std::vector<Quantiles> quantiles_;
  std::optional<Conditions> conditions_;
};

// The value from `low` up to `low + period` that is a whole number of periods from x.
inline double Wrapped(double x, double low, double period) {
  return x - period * std::floor((x - low) / period);
}

}  // namespace steelyard
