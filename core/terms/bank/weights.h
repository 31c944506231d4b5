// Vector loops over a bank's weights. Each span must be readable up to kLanes values past its end.
//
// A term first tries plain weights, which are quick. Where those overflow, or underflow in a group
// that matters, it takes log-weights relative to the largest beside them, which lose no group.
// A NaN or +inf log-weight makes the sums NaN.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/simd/arrays.h"

namespace steelyard {

struct Strands;

enum class Weights : uint8_t { kPlain, kLog };

// Stands for the largest of no weights: finite, so that differences from it are not NaN.
inline constexpr double kLogOfNothing = -1e300;

// Writes (value + before) * factor + after, for each value.
void Rescale(std::span<const double> values, double before, double factor, double after,
             double* result);

// At least kLogOfNothing.
double LargestOf(std::span<const double> values);

// The sum of exp(log_weight - shift), where `shift` is at least the largest log-weight. Writes
// each term to `weights`, unless that is null.
double SumWeights(std::span<const double> log_weights, double shift, double* weights);

// For each strand or group: the sums of w and of w^2, where w is the weight over exp(shift).
struct WeightSums {
  double* shift;
  double* sum;
  double* squares;
};

// A tile of a bank that is laid out as strands.
struct StrandTile {
  const Strands& strands;
  // That of the tile's first row. It is moved on to that of the next tile's.
  size_t& bundle;
  size_t first;
  Weights kind;
  std::span<const double> values;
};

// Tiles must come in order from the start of a bundle. Plain weights leave the shift alone.
void SumStrands(const StrandTile& tile, const WeightSums& of_strands);

// Turns `squares` into (sum of w^2) / (sum of w)^2, and the first `logs` of `shift` into
// log(sum of the weights). A group without weight gets 1 and -inf. Works up to multiples of kLanes.
void FinishSums(const WeightSums& of_groups, size_t count, size_t logs);

// For each strand. A row with the share p = exp(log_weight - log_total) gets p (linear + square p),
// and one with the plain weight w gets linear + square w.
struct ShareFactors {
  double* log_total;
  double* linear;
  double* square;
};

void ScaleShares(const StrandTile& tile, const ShareFactors& of_strands, double* result);

}  // namespace steelyard
