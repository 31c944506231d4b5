// A Routine that is a curve in its first argument, as polynomials on pieces of a column's range.
//
// Pieces are halved until a series converges, so a kink or a zero costs only a few of them. Where a
// piece is down to a few of the column's values, each of those is computed by itself.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/formula/graph/routine.h"

namespace steelyard {

class PiecewiseSeries {
 public:
  static constexpr size_t kTerms = 16;
  // The pieces that one AVX-512 instruction chooses among.
  static constexpr size_t kPiecesOfAGroup = 16;

  // From its edge on, a piece is the sum of coefficients[k] ((x - middle) scale)^k.
  struct alignas(64) Group {
    using OfPieces = std::array<double, kPiecesOfAGroup>;
    OfPieces edges;
    OfPieces middles;
    OfPieces scales;
    std::array<OfPieces, kTerms> coefficients;
  };

  // `xs` are the column's values: finite, distinct and increasing. `arguments` are those after the
  // first. `wanted` has a bit for each output; the value's series does not depend on the others.
  PiecewiseSeries(const Routine& routine, std::span<const double> xs,
                  std::span<const double> arguments, uint32_t wanted);

  // In increasing order. The first edge is -inf.
  std::span<const Group> groups(size_t output) const { return groups_[output]; }
  // For one of `xs`, or NaN.
  double At(size_t output, double x) const;

 private:
  std::vector<std::vector<Group>> groups_;
};

}  // namespace steelyard
