#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <future>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "server/catalog/cache.h"
#include "server/sharing/scheduler.h"
#include "server/system/errors.h"
#include "tests/support/status.h"

namespace steelyard::server {
namespace {

using testing::ExpectError;
using testing::Must;

constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;
constexpr size_t kMegabyte = 1'000'000;

class MemoryTest : public ::testing::Test {
 protected:
  MemoryTest() {
    budget.AddEvictor([this] { return cache.EvictOne(); });
  }

  void SetUp() override {
    if (Heap::bytes() == 0) GTEST_SKIP() << "a sanitizer has replaced malloc";
  }

  absl::Status Within(absl::FunctionRef<void()> work) {
    return Must(scheduler.NewJob("ada", Queue::kLoads))->WithinBudget("the test", {}, [&] {
      work();
      return absl::OkStatus();
    });
  }

  absl::Status Load(const std::string& key, size_t megabytes) {
    return Within(
        [&] { cache.Put(key, std::make_shared<std::string>(megabytes * kMegabyte, 'x')); });
  }

  Budget budget{50 * kMegabyte};
  Scheduler scheduler{1, budget};
  Cache<std::string> cache;
};

TEST_F(MemoryTest, EvictsTheLeastRecentlyUsed) {
  Must(Load("a", 20));
  Must(Load("b", 20));
  cache.Find("a");
  Must(Load("c", 20));
  EXPECT_NE(cache.Find("a"), nullptr);
  EXPECT_EQ(cache.Find("b"), nullptr);
  EXPECT_NEAR(budget.used(), 40 * kMegabyte, kMegabyte);
}

TEST_F(MemoryTest, WhatIsPinnedStaysAndIsCountedUntilItIsLetGo) {
  Must(Load("a", 35));
  auto pinned = cache.Find("a");
  ExpectError(Load("b", 20), kExhausted, "the test needs at least 20", "budget of 50");
  cache.Erase("a");
  EXPECT_GE(budget.used(), 35 * kMegabyte);
  pinned.reset();
  EXPECT_LT(budget.used(), kMegabyte);
}

TEST_F(MemoryTest, ANeedThatCanNeverBeMetEvictsNothing) {
  Must(Load("a", 20));
  ExpectError(Load("b", 51), kExhausted, "needs at least 51");
  EXPECT_NE(cache.Find("a"), nullptr);
}

TEST_F(MemoryTest, SmallBlocksAndPlainMallocAreCountedToo) {
  const auto grow_for_ever = [] {
    for (std::list<std::array<char, 200>> nodes;;) nodes.emplace_back();
  };
  ExpectError(Within(grow_for_ever), kExhausted, "budget of 50");
  void* block = nullptr;
  Must(Within([&] { block = std::malloc(72 * kMegabyte); }));
  EXPECT_EQ(block, nullptr);
  std::free(block);
  EXPECT_LT(budget.used(), kMegabyte);
}

TEST_F(MemoryTest, WorkThatWouldFitAloneWaitsForTheOther) {
  std::promise<void> taken;
  std::promise<void> refused;
  auto other = std::async(std::launch::async, [&] {
    return Within([&] {
      const std::string held(30 * kMegabyte, 'x');
      EXPECT_GE(budget.used() + kMegabyte, held.size());
      taken.set_value();
      refused.get_future().wait();
    });
  });
  taken.get_future().wait();
  int attempts = 0;
  Must(Within([&] {
    const absl::Cleanup tell = [&] {
      if (++attempts == 1) refused.set_value();
    };
    const std::string held(30 * kMegabyte, 'y');
    EXPECT_GE(budget.used() + kMegabyte, held.size());
  }));
  Must(other.get());
  EXPECT_EQ(attempts, 2);
}

TEST_F(MemoryTest, NothingIsRefusedUnderALock) {
  Mutex mutex;
  Must(Within([&] {
    const std::scoped_lock lock(mutex);
    const std::string held(51 * kMegabyte, 'x');
    EXPECT_GE(budget.used() + kMegabyte, held.size());
  }));
}

TEST(CacheTest, ALoadThatThrowsLeavesTheKeyFree) {
  Cache<int> cache;
  const auto load = [](bool fail) -> absl::StatusOr<std::shared_ptr<const int>> {
    if (fail) throw std::bad_alloc();
    return std::make_shared<const int>(7);
  };
  EXPECT_THROW(cache.Get("a", {}, [&] { return load(true); }).IgnoreError(), std::bad_alloc);
  EXPECT_EQ(*Must(cache.Get("a", {}, [&] { return load(false); })), 7);
}

TEST(GuardedTest, TurnsExceptionsIntoErrors) {
  ExpectError(Guarded([]() -> absl::Status { throw std::bad_alloc(); }), kExhausted, "memory");
  ExpectError(Guarded([]() -> absl::Status { throw std::length_error("vector"); }),
              absl::StatusCode::kInternal, "vector");
}

TEST(GuardedTest, CutsALongMessageBetweenCharacters) {
  std::string message = "x";
  for (int i = 0; i < 10'000; ++i) message += "é";
  EXPECT_EQ(Guarded([&] { return BadInput(message); }).message(), message.substr(0, 999) + "...");
}

}  // namespace
}  // namespace steelyard::server
