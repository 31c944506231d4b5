#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "steelyard/v1/service.pb.h"

namespace steelyard::client {

std::string_view Version();

// Refuses a server that is older in its first two numbers, which would ignore what it does not know
// of a request, and one that says this client is too old. `server` names it in the message.
absl::Status CheckVersions(const v1::ServerInfo& info, std::string_view server);

}  // namespace steelyard::client
