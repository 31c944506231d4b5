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

Inputs Inputs::Select(std::span<const uint32_t> picks) const {
  Inputs selected{picks.size()};
  for (const std::vector<double>& coordinate : coordinates) {
    selected.coordinates.push_back(Gather(coordinate, picks));
  }
  selected.scales = Gather(scales, picks);
  return selected;
}

void Inputs::SetToZero() {
  for (std::vector<double>& coordinate : coordinates) std::ranges::fill(coordinate, 0.0);
  std::ranges::fill(scales, 0.0);
}

std::vector<double> Gather(std::span<const double> values, std::span<const uint32_t> picks) {
  std::vector<double> picked(values.empty() ? 0 : picks.size());
  for (size_t i = 0; i < picked.size(); ++i) picked[i] = values[picks[i]];
  return picked;
}

}  // namespace steelyard::gp
