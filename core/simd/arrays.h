// Vector arithmetic on whole arrays. The arrays of one call are equally long.
#pragma once

#include <cstddef>
#include <span>

namespace steelyard {

void AddToEach(double addend, std::span<double> y);

// y += scale x.
void AddScaled(double scale, std::span<const double> x, std::span<double> y);

// y += scale a b, and y = a b.
void AddProducts(double scale, std::span<const double> a, std::span<const double> b,
                 std::span<double> y);
void SetProducts(std::span<const double> a, std::span<const double> b, std::span<double> y);

double Dot(std::span<const double> a, std::span<const double> b);

// The same two for several vectors as long as `y`, in fewer passes over it.
void Dots(std::span<const double* const> vectors, std::span<const double> y, double* dots);
void AddScaled(const double* scales, std::span<const double* const> vectors, std::span<double> y);

double SumOf(std::span<const double> values);

// The product of more mantissas might overflow.
inline constexpr size_t kMostLogsSummed = 1000;

// The sum of the logarithms of up to so many values, as the logarithm of their product. NaN unless
// all lie from `least` to `most`, which are normal. Writes their reciprocals, unless that is null.
double SumOfLogs(std::span<const double> values, double least, double most, double* reciprocals);

bool AllFinite(std::span<const double> values);

}  // namespace steelyard
