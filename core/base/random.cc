#include "core/base/random.h"

#include <Random123/philox.h>

#include <cmath>

namespace steelyard {

void Random::Refill() {
  const r123::Philox4x64::ctr_type block = r123::Philox4x64()(
      {{counter_[0], counter_[1], counter_[2], counter_[3]}}, {{key_[0], key_[1]}});
  block_ = {block[0], block[1], block[2], block[3]};
  ++counter_[0];
  used_ = 0;
}

// Marsaglia's polar method, which yields two at a time.
double Random::Normal() {
  has_spare_normal_ = !has_spare_normal_;
  if (!has_spare_normal_) return spare_normal_;
  while (true) {
    const double x = 2 * Uniform() - 1;
    const double y = 2 * Uniform() - 1;
    const double radius2 = x * x + y * y;
    if (radius2 >= 1) continue;
    const double scale = std::sqrt(-2 * std::log(radius2) / radius2);
    spare_normal_ = y * scale;
    return x * scale;
  }
}

}  // namespace steelyard
