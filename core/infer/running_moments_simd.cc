#include "core/infer/running_moments.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/infer/running_moments_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd/arrays-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

// Adds `count` vectors that all equal `values`.
void AddCopies(const double* values, int64_t count, RunningMoments& moments) {
  const double share = static_cast<double>(count) / static_cast<double>(moments.count + count);
  const double weight = share * static_cast<double>(moments.count);
  double* const means = moments.means.data();
  double* const squares = moments.squares.data();
  ForEachElement(moments.means.size(), [=](auto at) HWY_ATTR {
    const auto gap = at(values) - at(means);
    at.Set(means, at(means) + at(share) * gap);
    at.Set(squares, at(squares) + at(weight) * gap * gap);
  });
  moments.count += count;
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "core/simd/arrays.h"

namespace steelyard {

HWY_EXPORT(AddCopies);

void RunningMoments::Add(std::span<const double> values) {
  means.resize(values.size());
  squares.resize(values.size());
  HWY_DYNAMIC_DISPATCH(AddCopies)(values.data(), 1, *this);
}

void RunningMoments::Merge(const RunningMoments& other) {
  if (other.count == 0) return;
  means.resize(other.means.size());
  squares.resize(other.means.size());
  HWY_DYNAMIC_DISPATCH(AddCopies)(other.means.data(), other.count, *this);
  AddScaled(1, other.squares, squares);
}

}  // namespace steelyard
#endif
