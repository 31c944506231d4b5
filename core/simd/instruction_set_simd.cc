#include "core/simd/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/instruction_set_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "hwy/highway.h"

namespace steelyard::HWY_NAMESPACE {

const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

}  // namespace steelyard::HWY_NAMESPACE

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(TargetName);

// Asked of the dispatcher, since a call of hwy::SupportedTargets would undo ForgoAvx512.
std::string SimdTargetName() {
  const std::string name = HWY_DYNAMIC_DISPATCH(TargetName)();
  if (name.starts_with("AVX3")) return "AVX-512";
  return name.starts_with("NEON") ? "NEON" : name;
}

// Better targets have lower bits.
void ForgoAvx512() { hwy::DisableTargets(HWY_AVX2 - 1); }

}  // namespace steelyard
#endif
