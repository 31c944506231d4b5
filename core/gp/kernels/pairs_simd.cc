#include <algorithm>
#include <array>
#include <optional>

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

// Something of each of a pair's two points.
struct Ends {
  Vec down;
  Vec across;
};

HWY_INLINE void AddAt(Vec x, double* sum) { Put(Get(sum) + x, sum); }

// The two layouts of Pairs, each for one coordinate or for the scales. They are called with a
// vector's place in a tile that starts at `first_row`. Spread adds adjoints(place) to both points.
class EndsInStrip {
 public:
  EndsInStrip(const Pairs& pairs, size_t first_row, std::span<const double> down,
              std::span<const double> across)
      : first_row_(first_row), column_(pairs.column), down_(down.data() + first_row) {
    if (Has(across, 0) && Has(across, kWidth - 1)) {
      across_ = Get(across.data() + column_);
      return;
    }
    std::array<double, kWidth> lanes;
    for (size_t i = 0; i < kWidth; ++i) lanes[i] = Has(across, i) ? across[column_ + i] : 1;
    across_ = Get(lanes.data());
  }

  HWY_INLINE Ends operator()(size_t at) const { return {Splat(down_[at / kWidth]), across_}; }

  template <typename Function>
  void Spread(size_t count, Function adjoints, std::span<double> sums) const {
    Vec across = Splat(0);
    for (size_t at = 0; at < count; at += kWidth) {
      const Ends by = adjoints(at);
      sums[first_row_ + at / kWidth] += LaneSum(by.down);
      across += by.across;
    }
    std::array<double, kWidth> lanes;
    Put(across, lanes.data());
    for (size_t i = 0; i < kWidth; ++i) {
      if (Has(sums, i)) sums[column_ + i] += lanes[i];
    }
  }

 private:
  // A negative column wraps around to a large one.
  bool Has(std::span<const double> points, size_t lane) const {
    return column_ + lane < points.size();
  }

  size_t first_row_;
  size_t column_;
  const double* down_;
  Vec across_;
};

class EndsAbreast {
 public:
  EndsAbreast(size_t first_row, std::span<const double> values)
      : places_(kPlaces.data() + first_row), values_(values.data()) {}

  HWY_INLINE Ends operator()(size_t at) const {
    const auto [down, across] = places_[at / kWidth];
    return {Get(values_ + down), Get(values_ + across)};
  }

  template <typename Function>
  void Spread(size_t count, Function adjoints, std::span<double> sums) const {
    for (size_t at = 0; at < count; at += kWidth) {
      const Ends by = adjoints(at);
      AddAt(by.down, &sums[places_[at / kWidth][0]]);
      AddAt(by.across, &sums[places_[at / kWidth][1]]);
    }
  }

 private:
  using Places = std::array<uint16_t, 2>;

  // For each element of a lower triangle, where its row's and its column's points lie.
  static constexpr auto kPlaces = [] {
    std::array<Places, TriangleSize(kMostRowsAbreast)> places{};
    for (size_t row = 0; row < kMostRowsAbreast; ++row) {
      for (size_t column = 0; column <= row; ++column) {
        places[TriangleSize(row) + column] = {static_cast<uint16_t>(row * kWidth),
                                              static_cast<uint16_t>(column * kWidth)};
      }
    }
    return places;
  }();

  const Places* places_;
  const double* values_;
};

// Consecutive rows of a strip, few enough to stay in the first-level cache.
class PairTile {
 public:
  static constexpr size_t kRows = 64;

  PairTile(std::span<const double> arguments, const Pairs& pairs, size_t first_row,
           Inputs* by_input = nullptr)
      : arguments_(arguments),
        pairs_(pairs),
        first_row_(first_row),
        count_(std::min(kRows, pairs.rows - first_row) * kWidth),
        by_input_(by_input),
        inputs_vary_(by_input != nullptr && !by_input->coordinates.empty()) {}

  // out = base + kernel, where a null base is 0.
  void Fill(const Kernel& kernel, const double* base, double* out) {
    const bool scaled = !pairs_.down.scales.empty();
    const double* sum = scaled ? nullptr : base;
    for (const Product& product : kernel.products) {
      Add(product, sum, scaled ? unscaled_ : out);
      sum = scaled ? unscaled_ : out;
    }
    if (scaled) AddScaled(unscaled_, base, out);
  }

  void PullBack(const Kernel& kernel, const double* adjoints, std::span<double> gradient) {
    const bool scaled = !pairs_.down.scales.empty();
    if (scaled) AddScaled(adjoints, nullptr, by_unscaled_);
    const bool rescales = by_input_ != nullptr && !by_input_->scales.empty();
    if (rescales) std::fill_n(unscaled_, count_, 0.0);
    for (const Product& product : kernel.products) {
      PullBackProduct(product, scaled ? by_unscaled_ : adjoints, gradient,
                      rescales ? unscaled_ : nullptr);
    }
    PullBackDistances();
    if (rescales) PullBackScales(adjoints);
  }

 private:
  HWY_INLINE static Vec GetOr(const double* values, size_t at, double otherwise) {
    return values != nullptr ? Get(values + at) : Splat(otherwise);
  }

  // Sets each vector to value(its place). Each step of an exp waits for the last, so two exps are
  // computed side by side.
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

  // Calls use(ends) with one of the layouts above.
  template <typename Use>
  HWY_INLINE void WithEnds(std::span<const double> down, std::span<const double> across,
                           Use use) const {
    if (pairs_.abreast) return use(EndsAbreast(first_row_, down));
    use(EndsInStrip(pairs_, first_row_, down, across));
  }

  // Sets the distances to those that the factor reads.
  void Measure(const Factor& factor) {
    if (ignored_ == factor.ignored) return;
    PullBackDistances();
    ignored_ = factor.ignored;
    if (inputs_vary_) std::fill_n(by_distance_, count_, 0.0);
    const size_t dimensions = pairs_.down.coordinates.size();
    size_t left = dimensions - (factor.ignored.none() ? 0 : factor.ignored.count());
    const double* sum = nullptr;
    for (size_t d = 0; d < dimensions; ++d) {
      if (factor.ignored[d]) continue;
      const bool is_last = --left == 0;
      WithEnds(pairs_.down.coordinates[d], pairs_.across.coordinates[d], [&](auto ends) HWY_ATTR {
        const auto gap = [=](size_t at) HWY_ATTR { return ends(at).down - ends(at).across; };
        const auto square = [=](size_t at) HWY_ATTR {
          return hn::MulAdd(gap(at), gap(at), GetOr(sum, at, 0));
        };
        if (!is_last) return Set(distances_, square);
        if (sum == nullptr) {
          return Set(distances_, [=](size_t at) HWY_ATTR { return hn::Abs(gap(at)); });
        }
        Set(distances_, [=](size_t at) HWY_ATTR { return hn::Sqrt(square(at)); });
      });
      sum = distances_;
    }
  }

  // Points that coincide get no slope: the kernel is flat there, or has a peak.
  void PullBackDistances() {
    if (!inputs_vary_ || !ignored_) return;
    Set(by_distance_, [this](size_t at) HWY_ATTR {
      const Vec distance = Get(distances_ + at);
      return hn::IfThenElseZero(distance > Splat(0), Get(by_distance_ + at) / distance);
    });
    for (size_t d = 0; d < by_input_->coordinates.size(); ++d) {
      if ((*ignored_)[d]) continue;
      WithEnds(pairs_.down.coordinates[d], pairs_.across.coordinates[d], [&](auto ends) HWY_ATTR {
        const auto adjoints = [=, this](size_t at) HWY_ATTR {
          const Vec by_gap = Get(by_distance_ + at) * (ends(at).down - ends(at).across);
          return Ends{by_gap, hn::Neg(by_gap)};
        };
        ends.Spread(count_, adjoints, by_input_->coordinates[d]);
      });
    }
  }

  // out = base + values times both points' scales.
  void AddScaled(const double* values, const double* base, double* out) const {
    WithEnds(pairs_.down.scales, pairs_.across.scales, [&](auto ends) HWY_ATTR {
      Set(out, [=](size_t at) HWY_ATTR {
        return hn::MulAdd(ends(at).down * ends(at).across, Get(values + at), GetOr(base, at, 0));
      });
    });
  }

  void PullBackScales(const double* adjoints) const {
    WithEnds(pairs_.down.scales, pairs_.across.scales, [&](auto ends) HWY_ATTR {
      const auto by_scale = [=, this](size_t at) HWY_ATTR {
        const Vec by_product = Get(adjoints + at) * Get(unscaled_ + at);
        return Ends{by_product * ends(at).across, by_product * ends(at).down};
      };
      ends.Spread(count_, by_scale, by_input_->scales);
    });
  }

  // out = base + product, where a null base is 0.
  void Add(const Product& product, const double* base, double* out) {
    const double amplitude = arguments_[product.amplitude];
    if (product.factors.empty()) {
      Set(out, [=](size_t at) HWY_ATTR { return GetOr(base, at, 0) + Splat(amplitude); });
      return;
    }
    const Factor& last = product.factors.back();
    MultiplyAdd(last, amplitude, MultiplyFactors(product, last), base, out);
  }

  // Adds the product's values to `values` too, unless that is null.
  void PullBackProduct(const Product& product, const double* adjoints, std::span<double> gradient,
                       double* values) {
    Vec sum = Splat(0);
    if (product.factors.empty()) {
      for (size_t at = 0; at < count_; at += kWidth) sum += Get(adjoints + at);
      if (values != nullptr) Add(product, values, values);
    }
    for (const Factor& factor : product.factors) {
      const double* others = MultiplyFactors(product, factor);
      Measure(factor);
      WithShape(factor, arguments_, [&](const auto& shape) HWY_ATTR {
        sum = PullBackFactor(shape, factor, arguments_[product.amplitude], others, adjoints,
                             gradient, values);
      });
      values = nullptr;
    }
    gradient[product.amplitude] += LaneSum(sum);
  }

  // The product of every factor but `skipped`. Null stands for all ones.
  const double* MultiplyFactors(const Product& product, const Factor& skipped) {
    const double* values = nullptr;
    for (const Factor& factor : product.factors) {
      if (&factor == &skipped) continue;
      MultiplyAdd(factor, 1, values, nullptr, products_);
      values = products_;
    }
    return values;
  }

  // out = base + amplitude * values * factor.
  void MultiplyAdd(const Factor& factor, double amplitude, const double* values, const double* base,
                   double* out) {
    Measure(factor);
    const Vec rate = Splat(arguments_[factor.rate]);
    WithShape(factor, arguments_, [&](const auto shape) HWY_ATTR {
      Set(out, [=, this](size_t at) HWY_ATTR {
        const Vec value = shape.Value(rate * Get(distances_ + at))[0];
        return hn::MulAdd(value, Splat(amplitude) * GetOr(values, at, 1), GetOr(base, at, 0));
      });
    });
  }

  // By the product rule, the other factors join the adjoints. Returns the amplitude's adjoint.
  template <typename Function>
  Vec PullBackFactor(Function shape, const Factor& factor, double amplitude, const double* others,
                     const double* adjoints, std::span<double> gradient, double* values) {
    const Vec rate = Splat(arguments_[factor.rate]);
    const bool inputs_vary = inputs_vary_;
    const size_t count = count_;
    FactorGradient slopes;
    Vec sum = Splat(0);
    for (size_t at = 0; at < count; at += kWidth) {
      const Vec distance = Get(distances_ + at);
      const auto value = shape.Value(rate * distance);
      const Vec weight =
          others != nullptr ? Get(adjoints + at) * Get(others + at) : Get(adjoints + at);
      const Vec by_time = slopes.Add(shape, distance, rate * distance, value, Square<1>{weight});
      sum = hn::MulAdd(value[0], weight, sum);
      if (inputs_vary) AddAt(Splat(amplitude) * rate * by_time, by_distance_ + at);
      if (values != nullptr) AddAt(Splat(amplitude) * GetOr(others, at, 1) * value[0], values + at);
    }
    slopes.AddTo(factor, amplitude, gradient);
    return sum;
  }

  HWY_ALIGN double distances_[kRows * kWidth];
  HWY_ALIGN double by_distance_[kRows * kWidth];
  HWY_ALIGN double products_[kRows * kWidth];
  // The kernel without the scales, and its adjoint.
  HWY_ALIGN double unscaled_[kRows * kWidth];
  HWY_ALIGN double by_unscaled_[kRows * kWidth];
  std::span<const double> arguments_;
  const Pairs& pairs_;
  size_t first_row_;
  size_t count_;
  Inputs* by_input_;
  // Whether the coordinates need adjoints.
  bool inputs_vary_;
  // The inputs that the distances leave out, once there are any distances.
  std::optional<InputSet> ignored_;
};

}  // namespace

void FillPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
               bool adds, double* strip) {
  if (kernel.products.empty()) {
    if (!adds) std::fill_n(strip, pairs.rows * kWidth, 0.0);
    return;
  }
  const FlushDenormals flush;
  for (size_t row = 0; row < pairs.rows; row += PairTile::kRows) {
    double* out = strip + row * kWidth;
    PairTile(arguments, pairs, row).Fill(kernel, adds ? out : nullptr, out);
  }
}

void PullBackPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
                   const double* adjoints, std::span<double> gradient, Inputs* by_input) {
  const FlushDenormals flush;
  for (size_t row = 0; row < pairs.rows; row += PairTile::kRows) {
    PairTile(arguments, pairs, row, by_input).PullBack(kernel, adjoints + row * kWidth, gradient);
  }
}

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard::gp {

HWY_EXPORT(FillPairs);
HWY_EXPORT(PullBackPairs);

void FillPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
               bool adds, double* strip) {
  HWY_DYNAMIC_DISPATCH(FillPairs)(kernel, arguments, pairs, adds, strip);
}

void PullBackPairs(const Kernel& kernel, std::span<const double> arguments, const Pairs& pairs,
                   const double* adjoints, std::span<double> gradient, Inputs* by_input) {
  HWY_DYNAMIC_DISPATCH(PullBackPairs)(kernel, arguments, pairs, adjoints, gradient, by_input);
}

}  // namespace steelyard::gp
#endif
