// Functions that are smooth in one variable but costly, such as integrals. Over many rows
// they are replaced by a Chebyshev series in that variable.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace steelyard {

// f(x; arguments). Immutable.
class Curve {
 public:
  static constexpr size_t kMostArguments = 5;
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

  // Of (x - middle)^k. There are two or more, or none.
  struct Powers {
    size_t length = 0;
    double middle = 0;
    std::array<double, kLongestInPowers> coefficients = {};
  };

  Series(const Curve& curve, std::span<const double> arguments, double low, double high,
         Wanted wanted);

  // An output's series does not depend on what else was wanted. It is in powers if it is short, and
  // else of T_k((x - middle) / half_width). Both are empty if the curve is undefined or too sharp
  // somewhere, and must be taken row by row.
  const Powers& powers(size_t output) const { return powers_[output]; }
  std::span<const double> chebyshev(size_t output) const { return chebyshev_[output]; }
  double middle() const { return middle_; }
  double half_width() const { return half_width_; }

  // In bytes, from the start of an array of series.
  static size_t OffsetOfPowers(size_t series, size_t output);

 private:
  std::array<Powers, std::tuple_size_v<Curve::Outputs>> powers_;
  std::array<std::vector<double>, std::tuple_size_v<Curve::Outputs>> chebyshev_;
  double middle_;
  double half_width_;
};

// The least and the greatest of the finite values. Zeros if there are none.
std::pair<double, double> FiniteRange(std::span<const double> values);

}  // namespace steelyard
