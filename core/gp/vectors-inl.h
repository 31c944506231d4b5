// The vectors that core/gp computes with, for each instruction set.

#if defined(STEELYARD_GP_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_GP_VECTORS_INL_H_
#undef STEELYARD_GP_VECTORS_INL_H_
#else
#define STEELYARD_GP_VECTORS_INL_H_
#endif

#include "core/simd/simd_math-inl.h"

// An array of vectors stays in registers only if every loop over it is unrolled.
#define STEELYARD_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {

using namespace steelyard::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

// The doubles in a square block of a strip.
inline constexpr size_t kBlock = kWidth * kWidth;

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
