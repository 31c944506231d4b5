// Functions that are smooth in one variable but costly, such as integrals. Over many rows
// they are replaced by a Chebyshev series in that variable.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <span>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace steelyard {

// f(x; arguments). Immutable.
class Curve {
 public:
  static constexpr size_t kMostArguments = 4;
  // f, then its derivatives by x and by each argument.
  using Outputs = std::array<double, kMostArguments + 2>;

  virtual ~Curve() = default;

  // Fills one `outputs` for each of the increasing `xs`, with NaN where f is undefined.
  // The derivatives may be left out unless they are asked for.
  virtual void Sample(std::span<const double> xs, std::span<const double> arguments,
                      bool derivatives, std::span<Outputs> outputs) const = 0;

  double At(double x, std::span<const double> arguments, size_t output) const;
};

// A Curve at fixed arguments, on an interval, to within kTolerance.
class Series {
 public:
  static constexpr double kTolerance = 4e-11;
  // So short a series loses no digits that matter when it is written in powers, which are quicker.
  static constexpr size_t kLongestInPowers = 16;
  using Wanted = std::bitset<std::tuple_size_v<Curve::Outputs>>;

  Series(const Curve& curve, std::span<const double> arguments, double low, double high,
         Wanted wanted);

  // Two or more: of (x - middle)^k if there are at most kLongestInPowers, and else of T_k(t), where
  // t = (x - middle) / half_width. They do not depend on what else was wanted. Empty if the curve
  // is undefined or too sharp somewhere, and must be taken row by row.
  std::span<const double> coefficients(size_t output) const { return coefficients_[output]; }
  double middle() const { return middle_; }
  double half_width() const { return half_width_; }

 private:
  double middle_;
  double half_width_;
  std::array<absl::InlinedVector<double, 16>, std::tuple_size_v<Curve::Outputs>> coefficients_;
};

// The least and the greatest of the finite values. Zeros if there are none.
std::pair<double, double> FiniteRange(std::span<const double> values);

}  // namespace steelyard
