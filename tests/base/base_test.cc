#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <stdexcept>

#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/table.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

TEST(Parallel, NestedLoopsVisitEveryIndexOnce) {
  ThreadPool pool(5);
  const Execution execution{.pool = &pool};
  std::vector<std::atomic<int>> visits(size_t{40} * 50);
  execution.For(40, [&](size_t i) { execution.For(50, [&](size_t j) { ++visits[i * 50 + j]; }); });
  for (const std::atomic<int>& count : visits) ASSERT_EQ(count, 1);
}

TEST(Parallel, StopSkipsTheRest) {
  std::stop_source source;
  const Execution execution{.stop = source.get_token()};
  size_t visits = 0;
  execution.For(100, [&](size_t) {
    if (++visits == 3) source.request_stop();
  });
  EXPECT_EQ(visits, 3);
  EXPECT_TRUE(absl::IsCancelled(execution.status()));
}

TEST(Parallel, AnExceptionReachesTheCaller) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.For(100, [](size_t) { throw std::length_error("too long"); }),
               std::length_error);
}

// Random123's known answer for a zero key and counter.
TEST(Random, IsPhilox) {
  Random random(0, Purpose::kSimulation);
  EXPECT_EQ(random.Bits(), 0x16554d9eca36314cU);
  EXPECT_EQ(random.Bits(), 0xdb20fe9d672d0fdcU);
}

TEST(Random, NormalsHaveTheRightMoments) {
  Random random(1, Purpose::kTest);
  constexpr int kCount = 200'000;
  std::array<double, 5> moments{};
  for (int i = 0; i < kCount; ++i) {
    const double x = random.Normal();
    for (int power = 1; power <= 4; ++power) moments[power] += std::pow(x, power) / kCount;
  }
  EXPECT_NEAR(moments[1], 0, 0.01);
  EXPECT_NEAR(moments[2], 1, 0.015);
  EXPECT_NEAR(moments[3], 0, 0.04);
  EXPECT_NEAR(moments[4], 3, 0.1);
}

TEST(Table, LocatesRows) {
  Table table;
  EXPECT_EQ(table.Locate(4), "row 5");
  table.files = {"a.csv", "b.fits"};
  table.origins = {{0, 0, 2}, {3, 0, 9}, {5, 1, 0}};
  EXPECT_EQ(table.Locate(2), "a.csv:4");
  EXPECT_EQ(table.Locate(4), "a.csv:10");
  EXPECT_EQ(table.Locate(6), "b.fits row 2");
}

TEST(Text, SuggestsOnlyNearNames) {
  const std::vector<std::string> known = {"sigma_int", "mb", "om"};
  EXPECT_EQ(Suggestion("sigma_itn", known), "; did you mean 'sigma_int'?");
  EXPECT_EQ(Suggestion("MB", known), "; did you mean 'mb'?");
  EXPECT_EQ(Suggestion("redshift", known), "");
}

}  // namespace
}  // namespace steelyard
