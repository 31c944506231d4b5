#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>

#include "core/base/parallel.h"

namespace steelyard {
namespace {

// Leaves the process addresses for the stacks of two more threads.
void AllowTwoThreads() {
  constexpr size_t kStackBytes = size_t{256} << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_setattr_default_np(&attributes);
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t bytes = pages * getpagesize() + 2 * kStackBytes + kStackBytes / 2;
  const rlimit limit = {bytes, bytes};
  setrlimit(RLIMIT_AS, &limit);
}

[[noreturn]] void LoopWithFewThreads() {
  AllowTwoThreads();
  std::atomic<int> visits = 0;
  int threads = 0;
  {
    ThreadPool pool(8);
    threads = pool.threads();
    pool.For(100, [&](size_t) { ++visits; });
  }
  std::_Exit(threads > 1 && threads < 8 && visits == 100 ? EXIT_SUCCESS : EXIT_FAILURE);
}

TEST(ParallelDeathTest, APoolMakesDoWithTheThreadsThatItGets) {
  if (std::getenv("TSAN_OPTIONS") != nullptr) GTEST_SKIP() << "a sanitizer needs the addresses";
  if (std::getenv("QEMU_LD_PREFIX") != nullptr) GTEST_SKIP() << "qemu ignores RLIMIT_AS";
  EXPECT_EXIT(LoopWithFewThreads(), ::testing::ExitedWithCode(EXIT_SUCCESS), "");
}

}  // namespace
}  // namespace steelyard
