#include "client/cpp/retry.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace steelyard::client {

bool IsTransient(const absl::Status& failure) {
  if (absl::IsUnavailable(failure)) return true;
  // A load balancer resets the streams of a replica that dies, under any of these codes.
  return (absl::IsInternal(failure) || absl::IsUnknown(failure) || absl::IsCancelled(failure)) &&
         (absl::StrContains(failure.message(), "RST_STREAM") ||
          absl::StrContains(failure.message(), "Stream removed"));
}

std::optional<std::chrono::milliseconds> PauseBeforeRetry(const absl::Status& failure,
                                                          bool private_server, int retries) {
  // Nothing restarts a private server: it is worth waiting for only while it is busy.
  if (private_server && absl::StrContains(failure.message(), "failed to connect"))
    return std::nullopt;
  // A busy server soon has room, and one that restarts is noticed within half a second.
  return std::chrono::milliseconds(std::min(10 << std::min(retries, 6), 500));
}

}  // namespace steelyard::client
