// Logarithms of tail probabilities, with their derivatives. They keep their relative precision
// however near the probability is to 0 or to 1, and for shapes of any size.
#pragma once

#include <array>
#include <cstdint>

namespace steelyard::special {

enum class Side : uint8_t { kLower, kUpper };

// All NaN where an argument makes no sense.
struct LogTail {
  double value = 0;
  double by_x = 0;
  // These cost a quadrature, so they may be left at 0 unless `by_shape` asks for them.
  std::array<double, 2> by_shape = {};
};

// A point of a gamma distribution of rate 1, in three forms. Where x is a product, they hold what
// its rounding or underflow would lose.
struct GammaPoint {
  double x;
  double log_x;
  double x_less_shape;
};

// Here `by_x` is the derivative by log x.
LogTail GammaTail(const GammaPoint& point, double shape, Side side, bool by_shape);
LogTail BetaTail(double x, double a, double b, Side side, bool by_shape);

// Lower tails, for location 0 and scale 1. Mirroring gives the upper ones. Student's `by_x` is
// multiplied by max(1, |x|), so that it does not underflow before the derivative by a scale would.
LogTail StudentTail(double x, double nu, bool by_shape);
LogTail SkewNormalTail(double x, double shape);

}  // namespace steelyard::special
