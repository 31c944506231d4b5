// When a failed call is tried again. The Python client keeps to the same rules, and
// tests/client/retry_cases.tsv pins both.
#pragma once

#include <chrono>
#include <optional>

#include "absl/status/status.h"

namespace steelyard::client {

// Whether the fault lies with the way to the server, or with a server that is restarting or busy.
bool IsTransient(const absl::Status& failure);

// The wait after a transient failure that `retries` others came before. Nothing if no wait helps.
std::optional<std::chrono::milliseconds> PauseBeforeRetry(const absl::Status& failure,
                                                          bool private_server, int retries);

}  // namespace steelyard::client
