#include <algorithm>

#include "core/gp/denormals.h"
#include "core/gp/kernels/pairs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/gp/kernels/pairs_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/gp/kernels/shapes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {
namespace {

// Consecutive rows of a strip, few enough to stay in the first-level cache.
class PairTile {
 public:
  static constexpr size_t kRows = 64;

  PairTile(std::span<const double> arguments, const Pairs& pairs, size_t first_row)
      : arguments_(arguments), count_(std::min(kRows, pairs.rows - first_row) * kWidth) {
    const size_t dimensions = pairs.down.coordinates.size();
    for (size_t dimension = 0; dimension < dimensions; ++dimension) {
      const double* down = pairs.down.coordinates[dimension].data() + first_row;
      const Vec across = Get(pairs.across.coordinates[dimension].data() + pairs.column);
      const auto gap = [=](size_t at) HWY_ATTR { return Splat(down[at / kWidth]) - across; };
      const double* sum = dimension == 0 ? nullptr : distances_;
      const auto square = [=](size_t at)
                              HWY_ATTR { return hn::MulAdd(gap(at), gap(at), GetOr(sum, at, 0)); };
      if (dimensions == 1) {
        Set(distances_, [=](size_t at) HWY_ATTR { return hn::Abs(gap(at)); });
      } else if (dimension + 1 < dimensions) {
        Set(distances_, square);
      } else {
        Set(distances_, [=](size_t at) HWY_ATTR { return hn::Sqrt(square(at)); });
      }
    }
  }

  // out = base + product, where a null base is 0.
  void Add(const Product& product, const double* base, double* out) {
    const double amplitude = arguments_[product.amplitude];
    if (product.factors.empty()) {
      Set(out, [=](size_t at) HWY_ATTR { return GetOr(base, at, 0) + Splat(amplitude); });
      return;
    }
    const Factor& last = product.factors.back();
    MultiplyAdd(last, amplitude, MultiplyFactors(product, &last, nullptr), base, out);
  }

  void PullBack(const Product& product, const double* adjoints, std::span<double> gradient) {
    Vec sum = Splat(0);
    if (product.factors.empty()) {
      for (size_t at = 0; at < count_; at += kWidth) sum += Get(adjoints + at);
    }
    for (const Factor& factor : product.factors) {
      // By the product rule, the other factors join the adjoints.
      const double* weights = MultiplyFactors(product, &factor, adjoints);
      WithShape(factor, arguments_, [&](const auto& shape) HWY_ATTR {
        sum = PullBackFactor(shape, factor, weights, arguments_[product.amplitude], gradient);
      });
    }
    gradient[product.amplitude] += LaneSum(sum);
  }

 private:
  HWY_INLINE static Vec GetOr(const double* values, size_t at, double otherwise) {
    return values != nullptr ? Get(values + at) : Splat(otherwise);
  }

  // Sets each vector to value(its place). An exp is one long chain, so two go side by side.
  template <typename Value>
  HWY_INLINE HWY_FLATTEN void Set(double* out, Value value) const {
    const size_t count = count_;
    size_t at = 0;
    for (; at + kWidth < count; at += 2 * kWidth) {
      const Vec first = value(at);
      const Vec second = value(at + kWidth);
      Put(first, out + at);
      Put(second, out + at + kWidth);
    }
    if (at < count) Put(value(at), out + at);
  }

  // `values` times every factor but `skipped`. Null stands for all ones, there and in the result.
  const double* MultiplyFactors(const Product& product, const Factor* skipped,
                                const double* values) {
    for (const Factor& factor : product.factors) {
      if (&factor == skipped) continue;
      MultiplyAdd(factor, 1, values, nullptr, products_);
      values = products_;
    }
    return values;
  }

  // out = base + scale * values * factor.
  void MultiplyAdd(const Factor& factor, double scale, const double* values, const double* base,
                   double* out) const {
    const Vec rate = Splat(arguments_[factor.rate]);
    WithShape(factor, arguments_, [&](const auto shape) HWY_ATTR {
      Set(out, [=, this](size_t at) HWY_ATTR {
        const Vec value = shape.Value(rate * Get(distances_ + at))[0];
        return hn::MulAdd(value, Splat(scale) * GetOr(values, at, 1), GetOr(base, at, 0));
      });
    });
  }

  // Returns the sum of the factor's values times the weights.
  template <typename Function>
  Vec PullBackFactor(Function shape, const Factor& factor, const double* weights, double amplitude,
                     std::span<double> gradient) const {
    const Vec rate = Splat(arguments_[factor.rate]);
    FactorGradient slopes;
    Vec sum = Splat(0);
    for (size_t at = 0; at < count_; at += kWidth) {
      const Vec distance = Get(distances_ + at);
      const auto value = shape.Value(rate * distance);
      slopes.Add(shape, distance, rate * distance, value, Square<1>{Get(weights + at)});
      sum = hn::MulAdd(value[0], Get(weights + at), sum);
    }
    slopes.AddTo(factor, amplitude, gradient);
    return sum;
  }

  HWY_ALIGN double distances_[kRows * kWidth];
  HWY_ALIGN double products_[kRows * kWidth];
  std::span<const double> arguments_;
  size_t count_;
};

}  // namespace

void FillPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
               const double* base, double* strip) {
  if (kernel.products.empty()) {
    for (size_t at = 0; at < pairs.rows * kWidth; ++at) strip[at] = base != nullptr ? base[at] : 0;
    return;
  }
  const FlushDenormals flush;
  for (size_t row = 0; row < pairs.rows; row += PairTile::kRows) {
    PairTile tile(arguments, pairs, row);
    const double* sum = base != nullptr ? base + row * kWidth : nullptr;
    for (const Product& product : kernel.products) {
      tile.Add(product, sum, strip + row * kWidth);
      sum = strip + row * kWidth;
    }
  }
}

void PullBackPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
                   const double* adjoints, std::span<double> gradient) {
  const FlushDenormals flush;
  for (size_t row = 0; row < pairs.rows; row += PairTile::kRows) {
    PairTile tile(arguments, pairs, row);
    for (const Product& product : kernel.products) {
      tile.PullBack(product, adjoints + row * kWidth, gradient);
    }
  }
}

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard::gp {

HWY_EXPORT(FillPairs);
HWY_EXPORT(PullBackPairs);

void FillPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
               const double* base, double* strip) {
  HWY_DYNAMIC_DISPATCH(FillPairs)(kernel, arguments, pairs, base, strip);
}

void PullBackPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
                   const double* adjoints, std::span<double> gradient) {
  HWY_DYNAMIC_DISPATCH(PullBackPairs)(kernel, arguments, pairs, adjoints, gradient);
}

}  // namespace steelyard::gp
#endif
