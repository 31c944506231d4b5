// Errors at the edge of the server.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace steelyard::server {

// What `work` returns, with exceptions turned into errors and long messages cut short.
absl::Status Guarded(absl::FunctionRef<absl::Status()> work);

// Whether an errno means a full disk, or a quota that is used up.
bool IsFull(int error);

// "cannot ACTION: cause", from errno. A full disk is RESOURCE_EXHAUSTED.
absl::Status SystemError(std::string_view action);

// NOT_FOUND, for a "table", "model" or "run".
absl::Status NoSuch(std::string_view kind, std::string_view id);

// DATA_LOSS, for one of those whose checksum is wrong. It is logged too.
absl::Status Damaged(std::string_view kind, std::string_view id);

inline absl::Status Stopping() { return absl::UnavailableError("the server is stopping"); }

}  // namespace steelyard::server
