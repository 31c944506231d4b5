#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/numbers.h"
#include "core/model/bounds.h"
#include "core/simd/arrays.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/model/bounds_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd/exp_log-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace {

// The first `count` lanes, which may be all.
HWY_INLINE Vec GetSome(const double* from, size_t count, double rest) {
  if (count >= kWidth) return Get(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<double, kWidth> lanes;
  for (size_t i = 0; i < kWidth; ++i) lanes[i] = i < count ? from[i] : rest;
  return Get(lanes.data());
#else
  const Mask some = hn::FirstN(kDoubles, count);
  return hn::IfThenElse(some, hn::MaskedLoad(some, kDoubles, from), Splat(rest));
#endif
}

HWY_INLINE void PutSome(Vec x, double* to, size_t count) {
  if (count >= kWidth) return Put(x, to);
  std::array<double, kWidth> lanes;
  Put(x, lanes.data());
  for (size_t i = 0; i < kWidth; ++i) {
    if (i < count) to[i] = lanes[i];
  }
}

// The maps of a vector of parameters. Lanes beyond `count` have no bounds.
struct Maps {
  HWY_INLINE Maps(const Bounds& bounds, const double* free, size_t first, size_t count)
      : min(GetSome(&bounds.mins()[first], count, -kInfinity)),
        max(GetSome(&bounds.maxes()[first], count, kInfinity)),
        u(GetSome(free + first, count, 0)),
        has_min(min > Splat(-kInfinity)),
        has_both(hn::And(has_min, max < Splat(kInfinity))),
        has_any(hn::Or(has_min, max < Splat(kInfinity))),
        power(Exp(hn::IfThenElse(has_both, hn::Neg(hn::Abs(u)), hn::IfThenElseZero(has_any, u)))),
        sum(Splat(1) + hn::IfThenElseZero(has_both, power)),
        width(hn::IfThenElse(has_both, max - min, Splat(1))) {}

  Vec min, max, u;
  Mask has_min, has_both, has_any;
  // Between two bounds: the odds of the nearer one, 1 more, and their distance. Otherwise, exp(u),
  // 1 and 1.
  Vec power, sum, width;
};

}  // namespace

double ConstrainBounded(const Bounds& bounds, const double* free, double* point) {
  Vec log_jacobian = Splat(0);
  for (const auto& [first, end] : bounds.stretches()) {
    for (size_t i = first; i < end; i += kWidth) {
      const Maps m(bounds, free, i, end - i);
      // Measured from the nearer bound, which keeps the digits there.
      const Vec gap = m.width * m.power / m.sum;
      const Mask from_min = hn::AndNot(hn::And(m.has_both, m.u >= Splat(0)), m.has_min);
      PutSome(hn::IfThenElse(m.has_any, hn::IfThenElse(from_min, m.min + gap, m.max - gap), m.u),
              point + i, end - i);
      log_jacobian += hn::IfThenElse(m.has_both, Log(m.width / (m.sum * m.sum)) - hn::Abs(m.u),
                                     hn::IfThenElseZero(m.has_any, m.u));
    }
  }
  return LaneSum(log_jacobian);
}

void PullBackBounded(const Bounds& bounds, const double* free, double* gradient,
                     bool add_jacobian) {
  for (const auto& [first, end] : bounds.stretches()) {
    for (size_t i = first; i < end; i += kWidth) {
      const Maps m(bounds, free, i, end - i);
      const Vec size = m.width * m.power / (m.sum * m.sum);
      const Vec given = GetSome(gradient + i, end - i, 0);
      Vec pulled = given * hn::IfThenElse(m.has_min, size, hn::Neg(size));
      if (add_jacobian) {
        pulled -=
            hn::IfThenElse(m.has_both, hn::CopySign((Splat(1) - m.power) / m.sum, m.u), Splat(-1));
      }
      PutSome(hn::IfThenElse(m.has_any, pulled, given), gradient + i, end - i);
    }
  }
}

bool IsWithinBounds(const Bounds& bounds, const double* point) {
  for (const auto& [first, end] : bounds.stretches()) {
    for (size_t i = first; i < end; i += kWidth) {
      const Vec x = GetSome(point + i, end - i, 0);
      if (!All(hn::And(x >= GetSome(&bounds.mins()[i], end - i, 0),
                       x <= GetSome(&bounds.maxes()[i], end - i, 0))))
        return false;
    }
  }
  return true;
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(ConstrainBounded);
HWY_EXPORT(PullBackBounded);
HWY_EXPORT(IsWithinBounds);

void Bounds::Append(double min, double max) {
  // A gap within one vector costs nothing.
  constexpr size_t kLongestGap = 8;
  const size_t index = size();
  mins_.push_back(min);
  maxes_.push_back(max);
  if (!is_bounded(index)) return;
  if (stretches_.empty() || index > stretches_.back().second + kLongestGap)
    stretches_.emplace_back(index, index);
  stretches_.back().second = index + 1;
}

bool Bounds::Contains(std::span<const double> point) const {
  return AllFinite(point.first(size())) &&
         HWY_DYNAMIC_DISPATCH(IsWithinBounds)(*this, point.data());
}

double Bounds::Constrain(std::span<const double> free, std::span<double> point) const {
  if (point.data() != free.data()) std::copy_n(free.data(), size(), point.data());
  if (stretches_.empty()) return 0;
  return HWY_DYNAMIC_DISPATCH(ConstrainBounded)(*this, free.data(), point.data());
}

void Bounds::Unconstrain(std::span<const double> point, std::span<double> free) const {
  // Stands for the bound itself, which lies infinitely far away in the unconstrained space.
  constexpr double kAtBound = 20;
  const auto log_gap = [](double gap) { return gap == 0 ? -kAtBound : std::log(gap); };
  if (point.data() != free.data()) std::copy_n(point.data(), size(), free.data());
  for (const auto& [first, end] : stretches_) {
    for (size_t i = first; i < end; ++i) {
      const double above_min = point[i] - min(i);
      const double below_max = max(i) - point[i];
      if (std::isfinite(min(i)) && std::isfinite(max(i))) {
        const double width = max(i) - min(i);
        free[i] = log_gap(above_min / width) - log_gap(below_max / width);
      } else if (is_bounded(i)) {
        free[i] = log_gap(std::isfinite(min(i)) ? above_min : below_max);
      }
    }
  }
}

void Bounds::PullBack(std::span<const double> free, std::span<double> gradient,
                      bool add_jacobian) const {
  HWY_DYNAMIC_DISPATCH(PullBackBounded)(*this, free.data(), gradient.data(), add_jacobian);
}

}  // namespace steelyard
#endif
