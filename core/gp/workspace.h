// Scratch memory for one evaluation, handed out in pieces.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <stdexcept>

#include "core/base/buffer.h"
#include "core/base/numbers.h"

namespace steelyard::gp {

class Workspace {
 public:
  // Room for up to kMostPieces that add up to `size`.
  explicit Workspace(size_t size) : size_(size + kMostPieces * kLineDoubles), scratch_(size_) {}

  // The next piece, which starts on a cache line.
  std::span<double> Take(size_t size) {
    double* piece = scratch_.data() + used_;
    used_ += RoundUp(size, kLineDoubles);
    if (used_ > size_) throw std::length_error("a workspace is too small");
    return {piece, size};
  }

  std::span<double> TakeZeros(size_t size) {
    const std::span<double> piece = Take(size);
    std::ranges::fill(piece, 0.0);
    return piece;
  }

 private:
  static constexpr size_t kMostPieces = 16;
  static constexpr size_t kLineDoubles = 8;

  size_t size_;
  size_t used_ = 0;
  Scratch scratch_;
};

}  // namespace steelyard::gp
