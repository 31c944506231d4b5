#pragma once

#include <chrono>

namespace steelyard::server {

// As wait_until, where the latest time means no deadline. With a glibc before 2.30, libstdc++ turns
// the deadline into the system clock's, and that one would overflow and end the wait at once.
template <typename Condition, typename Lock>
void WaitUntil(Condition& condition, Lock& lock, std::chrono::steady_clock::time_point deadline) {
  if (deadline == std::chrono::steady_clock::time_point::max()) return condition.wait(lock);
  condition.wait_until(lock, deadline);
}

}  // namespace steelyard::server
