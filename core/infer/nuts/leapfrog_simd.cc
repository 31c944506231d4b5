#include <algorithm>
#include <array>

#include "core/base/numbers.h"
#include "core/infer/nuts/leapfrog.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/infer/nuts/leapfrog_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd/arrays-inl.h"
#include "core/simd/exp_log-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

void KickAndDrift(PhaseArrays from, double kick, double drift, const double* scales, size_t size,
                  PhaseArrays to) {
  ForEachElement(size, [=](auto at) HWY_ATTR {
    const auto momentum = at(from.momentum) + at(kick) * at(from.force);
    at.Set(to.momentum, momentum);
    at.Set(to.position, scales == nullptr ? at(from.position)
                                          : at(from.position) + at(drift) * at(scales) * momentum);
  });
}

double Kick(const double* gradient, double kick, const double* scales, size_t size,
            PhaseArrays phase) {
  Tally squares;
  ForEachElement(size, [=, &squares](auto at) HWY_ATTR {
    const auto force = scales == nullptr ? at(phase.force) : at(scales) * at(gradient);
    const auto momentum = at(phase.momentum) + at(kick) * force;
    at.Set(phase.force, force);
    at.Set(phase.momentum, momentum);
    squares += momentum * momentum;
  });
  return squares.total() / 2;
}

bool MakesUTurn(Momenta before, Momenta after, bool trapezoid, size_t size, double* sum) {
  const double trim = trapezoid ? 0.5 : 0;
  Tally whole_first, whole_last, left_first, left_last, right_first, right_last;
  ForEachElement(size, [&](auto at) HWY_ATTR {
    const auto sum_of_all = at(before.sum) + at(after.sum);
    const auto trimmed = [&](auto total, const double* one_end, const double* other_end)
                             HWY_ATTR { return total - at(trim) * (at(one_end) + at(other_end)); };
    const auto left = trimmed(at(before.sum) + at(after.first), before.first, after.first);
    const auto right = trimmed(at(before.last) + at(after.sum), before.last, after.last);
    const auto whole = trimmed(sum_of_all, before.first, after.last);
    whole_first += whole * at(before.first);
    whole_last += whole * at(after.last);
    left_first += left * at(before.first);
    left_last += left * at(after.first);
    right_first += right * at(before.last);
    right_last += right * at(after.last);
    at.Set(sum, sum_of_all);
  });
  return !(whole_first.total() > 0 && whole_last.total() > 0 && left_first.total() > 0 &&
           left_last.total() > 0 && right_first.total() > 0 && right_last.total() > 0);
}

// Marsaglia's polar method, with the two coordinates from the halves of one random word.
void DrawNormals(Random& random, double* values, size_t count) {
  constexpr size_t kPairs = 128;
  std::array<double, kPairs> xs, ys, squares;
  const auto coordinate = [](uint64_t bits) {
    return (static_cast<int32_t>(bits) + 0.5) * 0x1p-31;
  };
  while (count >= 2 * kWidth) {
    const size_t pairs = std::min(kPairs, count / (2 * kWidth) * kWidth);
    for (size_t kept = 0; kept < pairs;) {
      const uint64_t bits = random.Bits();
      const double x = xs[kept] = coordinate(bits);
      const double y = ys[kept] = coordinate(bits >> 32);
      const double square = squares[kept] = x * x + y * y;
      kept += square < 1 ? 1 : 0;
    }
    for (size_t i = 0; i < pairs; i += kWidth) {
      const Vec square = Get(&squares[i]);
      const Vec scale = hn::Sqrt(Splat(-2) * Log(square) / square);
      Put(Get(&xs[i]) * scale, values + i);
      Put(Get(&ys[i]) * scale, values + pairs + i);
    }
    values += 2 * pairs;
    count -= 2 * pairs;
  }
  for (size_t i = 0; i < count; ++i) values[i] = random.Normal();
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(KickAndDrift);
HWY_EXPORT(Kick);
HWY_EXPORT(MakesUTurn);
HWY_EXPORT(DrawNormals);

void KickAndDrift(const PhaseArrays& from, double kick, double drift, const double* scales,
                  size_t size, const PhaseArrays& to) {
  HWY_DYNAMIC_DISPATCH(KickAndDrift)(from, kick, drift, scales, size, to);
}

double Kick(const double* gradient, double kick, const double* scales, size_t size,
            const PhaseArrays& at) {
  return HWY_DYNAMIC_DISPATCH(Kick)(gradient, kick, scales, size, at);
}

bool MakesUTurn(const Momenta& before, const Momenta& after, bool trapezoid, size_t size,
                double* sum) {
  return HWY_DYNAMIC_DISPATCH(MakesUTurn)(before, after, trapezoid, size, sum);
}

void DrawNormals(Random& random, std::span<double> values) {
  HWY_DYNAMIC_DISPATCH(DrawNormals)(random, values.data(), values.size());
}

}  // namespace steelyard
#endif
