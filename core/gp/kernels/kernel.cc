#include "core/gp/kernels/kernel.h"

#include <algorithm>
#include <cmath>

namespace steelyard::gp {

size_t Product::states() const {
  size_t count = 1;
  for (const Factor& factor : factors) count *= States(factor.shape);
  return count;
}

Kernel Kernel::Component(size_t component) const {
  Kernel part;
  for (const Product& product : products) {
    if (product.component == component) part.products.push_back(product);
  }
  return part;
}

bool Kernel::Admits(std::span<const double> arguments) const {
  const auto is_finite = [](double argument) { return std::isfinite(argument); };
  const auto is_sound = [&](const Factor& factor) {
    return arguments[factor.rate] >= 0 && arguments[factor.form] >= 0;
  };
  return std::ranges::all_of(arguments, is_finite) &&
         std::ranges::all_of(products, [&](const Product& product) {
           return std::ranges::all_of(product.factors, is_sound);
         });
}

double Kernel::AtZero(std::span<const double> arguments) const {
  double sum = 0;
  for (const Product& product : products) sum += arguments[product.amplitude];
  return sum;
}

}  // namespace steelyard::gp
