// Vector loops over log-weights. Each span must be readable up to kLanes values past its end.
//
// Weights are always taken relative to one of the largest beside them, so no bin is ever lost to
// underflow. A NaN or +inf log-weight makes the sums NaN.
#pragma once

#include <cstddef>
#include <span>

namespace steelyard {

struct Strands;
struct Upcoming;

// Stands for the largest of no weights: finite, so that differences from it are not NaN.
inline constexpr double kLogOfNothing = -1e300;

double SumOf(std::span<const double> values);

// Writes (value + before) * factor + after, for each value.
void Rescale(std::span<const double> values, double before, double factor, double after,
             double* result);

// At least kLogOfNothing.
double LargestOf(std::span<const double> values);

// The sum of exp(log_weight - shift), where `shift` is at least the largest log-weight. Writes
// each term to `weights`, unless that is null.
double SumWeights(std::span<const double> log_weights, double shift, double* weights);

// For each strand or bin: the sums of w and of w^2, for w = exp(log_weight - shift).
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
  std::span<const double> log_weights;
  // Prefetched while the weights are computed, which leaves memory idle.
  const Upcoming& upcoming;
};

// Tiles must come in order from the start of a bundle.
void SumStrands(const StrandTile& tile, const WeightSums& of_strands);

// Turns `shift` into log(sum of the weights), and `squares` into (sum of w^2) / (sum of w)^2.
// A bin without weight gets -inf and 1. Works up to a multiple of kLanes.
void FinishSums(const WeightSums& of_bins, size_t count);

// For each strand: a row with the share p = exp(log_weight - log_total) gets p (linear + square p).
struct ShareFactors {
  double* log_total;
  double* linear;
  double* square;
};

void ScaleShares(const StrandTile& tile, const ShareFactors& of_strands, double* result);

}  // namespace steelyard
