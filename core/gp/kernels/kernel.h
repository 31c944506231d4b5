// A stationary kernel, as a sum of products of a few shapes.
//
// This is the kernel's structure alone. Its numbers come with each evaluation, as one vector of
// arguments that the structure indexes.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace steelyard::gp {

// Functions of t = rate * distance, and of a second number, the form. Each is 1 at t = 0.
enum class Shape : uint8_t {
  kExponential,        // exp(-t)
  kOscillator,         // Solves k'' + 2 form k' + k = 0 from k' = 0. Form 0 gives cos(t).
  kMatern52,           // (1 + t + t^2 / 3) exp(-t)
  kExpSquared,         // exp(-t^2 / 2)
  kRationalQuadratic,  // (1 + t^2 / (2 form))^-form
  kPeriodic,           // exp(-form sin^2 t)
};

// How many numbers hold the state of a process of this shape along one input; 0 if no finite
// number does.
constexpr size_t States(Shape shape) {
  switch (shape) {
    case Shape::kExponential:
      return 1;
    case Shape::kOscillator:
      return 2;
    case Shape::kMatern52:
      return 3;
    default:
      return 0;
  }
}

// Far more than data could constrain a kernel in.
inline constexpr size_t kMostInputs = 100;
using InputSet = std::bitset<kMostInputs>;

struct Factor {
  Shape shape;
  // Indices of arguments. A shape without a form ignores the second.
  size_t rate;
  size_t form;
  // The inputs that take no part in its distance.
  InputSet ignored = {};
};

struct Product {
  // The index of an argument.
  size_t amplitude;
  // None makes a constant.
  std::vector<Factor> factors = {};
  // The summand, as the user wrote it, that this product is part of.
  size_t component = 0;

  size_t states() const;
};

struct Kernel {
  // In order of components.
  std::vector<Product> products;

  size_t components() const { return products.empty() ? 0 : products.back().component + 1; }
  Kernel Component(size_t component) const;

  // False if an argument is not finite, or a rate or form is negative.
  bool Admits(std::span<const double> arguments) const;
  double AtZero(std::span<const double> arguments) const;
};

// Points in the kernel's input space: coordinates[dimension][row].
struct Inputs {
  size_t rows = 0;
  std::vector<std::vector<double>> coordinates = {};
  // The covariance of two points is the kernel times both their scales. Empty stands for all ones.
  std::vector<double> scales = {};

  double scale(size_t row) const { return scales.empty() ? 1 : scales[row]; }
  Inputs Select(std::span<const uint32_t> picks) const;
  // Keeps the sizes.
  void SetToZero();
};

// values[pick] for each pick, or nothing if there are no values.
std::vector<double> Gather(std::span<const double> values, std::span<const uint32_t> picks);

}  // namespace steelyard::gp
