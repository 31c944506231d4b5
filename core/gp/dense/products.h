// Products of long vectors, at the machine's vector width. Lengths are multiples of StripWidth().
#pragma once

#include <cstddef>
#include <span>

namespace steelyard::gp {

// y is as long as x.
double Dot(std::span<const double> x, const double* y);

// out = base + multiple * x, where a null base is 0. Either may be `out` itself.
void AddMultiple(double multiple, const double* x, const double* base, std::span<double> out);

// The rows of a matrix that Project takes at once.
inline constexpr size_t kProjectedRows = 4;

// Sets z = W x, for a matrix W by rows, of which it has a multiple of kProjectedRows. In the same
// pass over W, adds W' diag(weights) z to `back`, unless that is null.
void Project(const double* w, std::span<const double> x, std::span<double> z, const double* weights,
             double* back);

}  // namespace steelyard::gp
