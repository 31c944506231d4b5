// Exact solvers for residuals r that are normal about 0, with covariance
//
//   K = kernel + diag(variance) + fixed matrices, each times a factor
//
// A solver holds what is known before the parameters are, such as the kernel's structure. It is
// immutable, so any number of threads may use it at once. Rows are always in the caller's order.
// No jitter is ever added.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/base/numbers.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/gp/kernels/kernel.h"

namespace steelyard::gp {

// K counts as singular where the other rows leave a row less than this part of its variance:
// so small a remainder is rounding error.
inline constexpr double kLeastPivot = 1e-14;

// The solvers multiply covariances together, so none may be near the square root of the least
// double.
inline constexpr double kLeastCovariance = 1e-140;

// Whether a row whose diagonal element is `whole` may be left with this `pivot`.
inline bool IsSoundPivot(double pivot, double whole) {
  return pivot > kLeastPivot * std::abs(whole) + kLeastCovariance;
}

// The numbers of one evaluation. The kernel admits the arguments, the inputs are finite, and no
// variance is negative.
struct Operands {
  std::span<const double> arguments;
  std::span<const double> residuals;
  std::span<const double> variances;
  const Inputs& inputs;
  // If false, the log-likelihood is -r' K^-1 r / 2 alone.
  bool log_det = true;
};

// The log-likelihood's derivative by each operand. Those of the residuals and the variances may
// overwrite the operands.
struct Adjoints {
  std::span<double> arguments;
  std::span<double> residuals;
  std::span<double> variances;
  // Null, or with room for those that are wanted: all the coordinates or none, and the scales.
  Inputs* inputs = nullptr;
  // A solver may leave out those of operands that it knows to be fixed, unless this is set.
  bool all = false;

  // Clears those that are sums of many parts.
  void StartSums() const {
    std::ranges::fill(arguments, 0.0);
    if (inputs != nullptr) inputs->SetToZero();
  }
};

struct Likelihood {
  static constexpr size_t kNoRow = ~size_t{0};

  double log_value = -kInfinity;
  // Where K was found not to be positive definite.
  size_t singular_row = kNoRow;
};

struct Query {
  // Without scales.
  const Inputs& at;
  // Asks for each component of the kernel, one after another, in place of their sum.
  bool by_component = false;
  // One stream for each joint draw.
  std::span<Random> draws = {};
  // If the data have groups, that of each point. Those past the last have no data.
  std::span<const uint32_t> groups = {};

  size_t parts(const Kernel& kernel) const { return by_component ? kernel.components() : 1; }
};

// The kernel's process at new inputs, given the residuals.
struct Conditional {
  std::vector<double> means;
  std::vector<double> variances;
  std::vector<std::vector<double>> draws;

  // All zero.
  Conditional(size_t size, size_t draw_count)
      : means(size), variances(size), draws(draw_count, std::vector<double>(size)) {}
};

class Solver {
 public:
  virtual ~Solver() = default;

  virtual std::string name() const = 0;
  // Memory held, and memory that one evaluation borrows.
  virtual size_t bytes() const = 0;
  virtual size_t evaluation_bytes() const = 0;
  // Memory that Condition borrows for `targets` values, beyond its result.
  virtual double ConditionBytes(size_t targets, bool with_draws) const = 0;

  // Sets the adjoints, unless they are null or the value is -inf.
  virtual Likelihood LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                                   const Execution& execution) const = 0;

  // Sets each row's element of L^-1 r, where K = L L' with the rows in the solver's own order.
  // Returns false if K is not positive definite.
  virtual bool Whiten(const Operands& operands, std::span<double> white,
                      const Execution& execution) const = 0;

  // No amplitude may be negative. Where K is not positive definite, the means are NaN.
  virtual Conditional Condition(const Operands& operands, const Query& query,
                                const Execution& execution) const = 0;
};

}  // namespace steelyard::gp
