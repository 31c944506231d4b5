#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/gp/normal.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/gp/normal_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/gp/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {

double IndependentLogDensity(const double* residuals, const double* variances, size_t count,
                             bool log_det) {
  const auto deviance = [=](Vec residual, Vec variance) HWY_ATTR {
    return hn::MulAdd(residual, residual / variance, log_det ? Log(variance) : Splat(0));
  };
  Vec sum = Splat(0);
  size_t at = 0;
  for (; at + kWidth <= count; at += kWidth) {
    sum += deviance(Get(residuals + at), Get(variances + at));
  }
  if (at < count) {
    double last_residuals[kWidth];
    double last_variances[kWidth];
    for (size_t lane = 0; lane < kWidth; ++lane) {
      last_residuals[lane] = at + lane < count ? residuals[at + lane] : 0;
      last_variances[lane] = at + lane < count ? variances[at + lane] : 1;
    }
    sum += deviance(Get(last_residuals), Get(last_variances));
  }
  const double constant = log_det ? static_cast<double>(count) * std::log(2 * std::numbers::pi) : 0;
  return -0.5 * (LaneSum(sum) + constant);
}

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard::gp {

HWY_EXPORT(IndependentLogDensity);

double IndependentLogDensity(std::span<const double> residuals, std::span<const double> variances,
                             bool log_det) {
  return HWY_DYNAMIC_DISPATCH(IndependentLogDensity)(residuals.data(), variances.data(),
                                                     residuals.size(), log_det);
}

}  // namespace steelyard::gp
#endif
