#include "core/formula/instruction_set.h"

#include "hwy/targets.h"

namespace steelyard {

std::string SimdTargetName() {
  const std::string name = hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

// Better targets have lower bits.
void ForgoAvx512() { hwy::DisableTargets(HWY_AVX2 - 1); }

}  // namespace steelyard
