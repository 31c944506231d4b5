// Vectors of doubles, and what Highway does not offer on them.
//
// Highway includes this file once for each instruction set, hence the unusual guard.
#if defined(STEELYARD_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_LANES_INL_H_
#undef STEELYARD_LANES_INL_H_
#else
#define STEELYARD_LANES_INL_H_
#endif

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"

#undef STEELYARD_AVX512
#undef STEELYARD_AVX
#define STEELYARD_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
#define STEELYARD_AVX (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::CappedTag<double, 8>;
using Vec = hn::Vec<Doubles>;
using Mask = hn::Mask<Doubles>;
inline constexpr Doubles kDoubles;
inline constexpr hn::RebindToUnsigned<Doubles> kBits;
inline constexpr size_t kWidth = hn::MaxLanes(kDoubles);

// Wherever a template has a type V, that is Vec or Traced.
template <typename V = Vec>
HWY_INLINE V Splat(double x) {
  if constexpr (std::is_same_v<V, Vec>) {
    return hn::Set(kDoubles, x);
  } else {
    return V(x);
  }
}
template <typename V>
HWY_INLINE V SplatBits(uint64_t bits) {
  return Splat<V>(std::bit_cast<double>(bits));
}

HWY_INLINE Vec Get(const double* from) { return hn::LoadU(kDoubles, from); }
HWY_INLINE void Put(Vec x, double* to) { hn::StoreU(x, kDoubles, to); }
HWY_INLINE bool All(Mask mask) { return hn::AllTrue(kDoubles, mask); }
HWY_INLINE double LaneSum(Vec x) { return hn::GetLane(hn::SumOfLanes(kDoubles, x)); }

// Applies a function of doubles lane by lane.
template <typename Function>
HWY_NOINLINE Vec EachLane(Function function, Vec a, Vec b) {
  std::array<double, kWidth> as{};
  std::array<double, kWidth> bs{};
  Put(a, as.data());
  Put(b, bs.data());
  for (size_t i = 0; i < kWidth; ++i) as[i] = function(as[i], bs[i]);
  return Get(as.data());
}

// The rest mean what the steps of the same names do in trace.h.

#if STEELYARD_AVX
HWY_INLINE Vec Lesser(Vec a, Vec b) { return hn::Min(a, b); }
HWY_INLINE Vec Greater(Vec a, Vec b) { return hn::Max(a, b); }
#else
HWY_INLINE Vec Lesser(Vec a, Vec b) { return hn::IfThenElse(a < b, a, b); }
HWY_INLINE Vec Greater(Vec a, Vec b) { return hn::IfThenElse(a > b, a, b); }
#endif

HWY_INLINE Vec AddNumber(Vec a, Vec b) { return a + hn::IfThenZeroElse(hn::IsNaN(b), b); }

HWY_INLINE Vec AddBits(Vec a, Vec b) {
  return hn::BitCast(kDoubles, hn::BitCast(kBits, a) + hn::BitCast(kBits, b));
}
HWY_INLINE Vec ShiftUp(Vec a) {
  return hn::BitCast(kDoubles, hn::ShiftLeft<52>(hn::BitCast(kBits, a)));
}
HWY_INLINE Vec ShiftDown(Vec a) {
  return hn::BitCast(kDoubles, hn::ShiftRight<52>(hn::BitCast(kBits, a)));
}

#if STEELYARD_AVX512
HWY_INLINE Vec Scale(Vec a, Vec b) { return Vec{_mm512_maskz_scalef_pd(0xFF, a.raw, b.raw)}; }
HWY_INLINE Vec Exponent(Vec a) { return Vec{_mm512_maskz_getexp_pd(0xFF, a.raw)}; }
HWY_INLINE Vec Mantissa(Vec a) {
  return Vec{_mm512_maskz_getmant_pd(0xFF, a.raw, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_nan)};
}
HWY_INLINE Vec Pick(Vec position, const std::array<double, 2 * kWidth>& table) {
  return Vec{_mm512_permutex2var_pd(Get(table.data()).raw, hn::BitCast(kBits, position).raw,
                                    Get(&table[kWidth]).raw)};
}
#endif

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
