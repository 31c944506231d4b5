#pragma once

#include "core/base/status.h"
#include "server/system/address.h"

namespace steelyard::server {

// Asks the kernel who owns the client's end of a TCP connection within this machine, and gives
// PERMISSION_DENIED unless that is the account that runs the server.
absl::Status CheckSameAccount(const Address& client, const Address& server);

}  // namespace steelyard::server
