// Ctrl-C, SIGTERM and SIGHUP: tidy up, then end the process. A server drops the calls of a client
// that has gone, so only what outlives the process needs tidying. A second signal ends it at once.
#pragma once

#include <functional>
#include <mutex>

namespace steelyard::cli {

// Call this before any thread is started.
void HandleInterrupts();

// While this lives, a signal runs `tidy` on another thread. Destroy these in reverse order.
class OnInterrupt {
 public:
  explicit OnInterrupt(std::function<void(int signal)> tidy);
  OnInterrupt(const OnInterrupt&) = delete;
  OnInterrupt& operator=(const OnInterrupt&) = delete;
  ~OnInterrupt();
};

// A signal waits until the lock is released.
std::unique_lock<std::mutex> DelayInterrupts();

}  // namespace steelyard::cli
