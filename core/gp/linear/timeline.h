// Rows in order of their one input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace steelyard::gp {

struct Timeline {
  // Fills the places of a series that has ended.
  static constexpr uint32_t kPadding = ~uint32_t{0};
  // Memory for each row, with what sorting borrows.
  static constexpr size_t kRowBytes = 4 * sizeof(double);

  // Of independent series, each a list of rows, and no more of them than lanes. A list that is k
  // runs of increasing inputs is sorted in time proportional to n log k, and ties keep its order.
  Timeline(std::span<const double> inputs, std::span<const std::vector<uint32_t>> series,
           size_t lanes = 1);

  size_t lanes;
  // Whether any place is kPadding.
  bool padded = false;
  // The caller's row at each place. The lanes take turns.
  std::vector<uint32_t> order;
  // From each place to the next of its lane, then zeros up to a whole number of tiles.
  std::vector<double> steps;
};

// 0, 1, 2...
std::vector<uint32_t> AllRows(size_t rows);

}  // namespace steelyard::gp
