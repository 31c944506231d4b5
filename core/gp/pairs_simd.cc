#include <algorithm>

#include "core/gp/denormals.h"
#include "core/gp/pairs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/gp/pairs_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/gp/shapes-inl.h"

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
      for (size_t at = 0; at < count_; at += kWidth) {
        const Vec gap = Splat(down[at / kWidth]) - across;
        if (dimensions == 1) {
          Put(hn::Abs(gap), distances_ + at);
          continue;
        }
        const Vec sum = hn::MulAdd(gap, gap, dimension == 0 ? Splat(0) : Get(distances_ + at));
        Put(dimension + 1 == dimensions ? hn::Sqrt(sum) : sum, distances_ + at);
      }
    }
  }

  // out = base + product, where a null base is 0.
  void Add(const Product& product, const double* base, double* out) {
    const Vec amplitude = Splat(arguments_[product.amplitude]);
    const double* values = MultiplyFactors(product, nullptr, nullptr);
    for (size_t at = 0; at < count_; at += kWidth) {
      Put(hn::MulAdd(amplitude, GetOr(values, at, 1), GetOr(base, at, 0)), out + at);
    }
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

  // `values` times every factor but `skipped`. Null stands for all ones, there and in the result.
  const double* MultiplyFactors(const Product& product, const Factor* skipped,
                                const double* values) {
    for (const Factor& factor : product.factors) {
      if (&factor == skipped) continue;
      WithShape(factor, arguments_, [&](const auto& shape) HWY_ATTR {
        Multiply(shape, arguments_[factor.rate], values);
      });
      values = products_;
    }
    return values;
  }

  template <typename Function>
  void Multiply(Function shape, double rate, const double* values) {
    for (size_t at = 0, count = count_; at < count; at += kWidth) {
      const Vec value = shape.Value(Splat(rate) * Get(distances_ + at))[0];
      Put(value * GetOr(values, at, 1), products_ + at);
    }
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
