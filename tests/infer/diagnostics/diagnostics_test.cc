#include "core/infer/diagnostics/diagnostics.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "core/base/random.h"

namespace steelyard::testing {
namespace {

// Of unit variance. Its autocorrelation time is (1 + rho) / (1 - rho).
std::vector<double> Autoregression(size_t count, double rho) {
  Random random(4, Purpose::kTest);
  std::vector<double> values(count);
  double last = random.Normal();
  for (double& value : values)
    last = value = rho * last + std::sqrt(1 - rho * rho) * random.Normal();
  return values;
}

TEST(Diagnostics, FindTheAutocorrelationTimeOfAnAutoregression) {
  // The last needs more lags than are summed directly.
  for (const double rho : {-0.3, 0.0, 0.8, 0.99}) {
    const Diagnostics found = Diagnostician({4, 100'001}).Diagnose(Autoregression(400'004, rho));
    const double ess = 400'000 * (1 - rho) / (1 + rho);
    EXPECT_NEAR(found.ess_bulk / ess, 1, 0.12) << rho;
    EXPECT_NEAR(found.mcse_mean * std::sqrt(ess), 1, 0.08) << rho;
    EXPECT_LT(found.r_hat, 1.01);
    EXPECT_NEAR(found.hdi_high - found.hdi_low, 2 * 1.8808, 0.12);
  }
}

TEST(Diagnostics, SeeAChainWithAnotherMeanOrAnotherWidth) {
  std::vector<double> shifted = Autoregression(4000, 0);
  std::vector<double> widened = shifted;
  for (size_t i = 0; i < 1000; ++i) {
    shifted[i] += 1;
    widened[i] *= 3;
  }
  EXPECT_GT(Diagnostician({4, 1000}).Diagnose(shifted).r_hat, 1.05);
  EXPECT_GT(Diagnostician({4, 1000}).Diagnose(widened).r_hat, 1.05);
}

TEST(Diagnostics, AreUndefinedForAConstantChain) {
  std::vector<double> values = Autoregression(400, 0);
  std::fill_n(values.begin(), 100, 0.1);
  const Diagnostics one = Diagnostician({4, 100}).Diagnose(values);
  EXPECT_TRUE(std::isnan(one.ess_bulk) && std::isnan(one.ess_tail) && std::isnan(one.r_hat));
  const Diagnostics all = Diagnostician({4, 100}).Diagnose(std::vector<double>(400, 0.1));
  EXPECT_EQ(all.mean, 0.1);
  EXPECT_EQ(all.sd, 0);
  EXPECT_TRUE(std::isnan(all.ess_bulk) && std::isnan(all.mcse_mean));
}

TEST(Diagnostics, DoNotCountWalkersThatMoveTogetherAsIndependent) {
  std::vector<double> values;
  for (const double shared : Autoregression(8000, 0)) values.insert(values.end(), 10, shared);
  EXPECT_NEAR(Diagnostician({2, 4000, 10}).Diagnose(values).ess_bulk, 8000, 800);
  EXPECT_NEAR(Diagnostician({2, 4000, 10}).Diagnose(Autoregression(80'000, 0)).ess_bulk, 80'000,
              8000);
}

TEST(Diagnostics, TakeChainsOfAnyLength) {
  for (size_t draws = 1; draws < 12; ++draws) {
    const Diagnostics found = Diagnostician({1, draws}).Diagnose(Autoregression(draws, 0));
    EXPECT_LE(found.hdi_low, found.median);
    EXPECT_EQ(std::isnan(found.r_hat), draws < kLeastDraws);
  }
}

}  // namespace
}  // namespace steelyard::testing
