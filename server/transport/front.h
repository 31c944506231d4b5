// The ways into a Service: gRPC, and HTTP for UM-Bridge, metrics and probes.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "server/service/service.h"
#include "server/system/access.h"
#include "server/transport/address.h"
#include "server/transport/monitor.h"
#include "server/transport/secrets.h"

namespace steelyard::server {

// What the fronts share. It must outlive them.
struct Backend {
  Service& service;
  Access access = {};
  std::optional<Tls> tls = {};
  Monitor monitor = {};
  // False while the server starts and while it stops.
  std::atomic<bool> ready = false;
};

// Serves until it is destroyed, which gives calls under way a moment to end.
class Front {
 public:
  virtual ~Front() = default;
};

// If the port of `address` is 0, each sets it to the one that it took.
absl::StatusOr<std::unique_ptr<Front>> ServeGrpc(Backend& backend, Address& address, int threads);
absl::StatusOr<std::unique_ptr<Front>> ServeHttp(Backend& backend, Address& address);

inline absl::Status CannotListen(const Address& address) {
  return absl::FailedPreconditionError(
      Cat("cannot listen on ", address.Text(), ": it is in use, or is not this machine's to take"));
}

}  // namespace steelyard::server
