#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "server/catalog/cache.h"
#include "server/system/budget.h"
#include "server/system/errors.h"
#include "tests/support/status.h"

namespace steelyard::server {
namespace {

using testing::ExpectError;
using testing::Must;

constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;

class MemoryTest : public ::testing::Test {
 protected:
  MemoryTest() {
    budget.AddEvictor([this] { return cache.EvictOne(); });
  }

  absl::StatusOr<std::shared_ptr<const int>> Load(const std::string& key, int bytes) {
    return cache.Get(key, [&]() -> absl::StatusOr<std::shared_ptr<const int>> {
      Reservation memory(budget);
      RETURN_IF_ERROR(memory.Resize(bytes, key));
      return Charged(std::make_shared<const int>(bytes), std::move(memory));
    });
  }

  Budget budget{100};
  Cache<int> cache;
};

TEST_F(MemoryTest, EvictsTheLeastRecentlyUsed) {
  Must(Load("a", 40));
  Must(Load("b", 40));
  cache.Find("a");
  Must(Load("c", 40));
  EXPECT_NE(cache.Find("a"), nullptr);
  EXPECT_EQ(cache.Find("b"), nullptr);
  EXPECT_EQ(budget.used(), 80);
}

TEST_F(MemoryTest, WhatIsPinnedStaysAndIsCountedUntilItIsLetGo) {
  auto pinned = Must(Load("a", 70));
  ExpectError(Load("b", 40), kExhausted, "b needs 40", "30", "100");
  cache.Erase("a");
  EXPECT_EQ(*pinned, 70);
  EXPECT_EQ(budget.used(), 70);
  pinned.reset();
  EXPECT_EQ(budget.used(), 0);
}

TEST_F(MemoryTest, ANeedThatCanNeverBeMetEvictsNothing) {
  Must(Load("a", 40));
  ExpectError(Load("b", 101), kExhausted, "b needs");
  EXPECT_NE(cache.Find("a"), nullptr);
}

TEST_F(MemoryTest, AnOfferGrowsOnlyWhenItIsTooSmall) {
  Must(Load("a", 40));
  std::vector<size_t> offers;
  const auto offer_until = [&](size_t needed) {
    return Reservation(budget).Offer([&](size_t bytes) {
      offers.push_back(bytes);
      return bytes >= needed ? absl::OkStatus() : OverLimit("too little");
    });
  };
  Must(offer_until(30));
  EXPECT_NE(cache.Find("a"), nullptr);
  Must(offer_until(90));
  EXPECT_THAT(offers, ::testing::ElementsAre(30, 30, 97));
  EXPECT_EQ(budget.used(), 0);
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
