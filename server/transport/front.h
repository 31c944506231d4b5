// The ways into a Service: gRPC, and HTTP for UM-Bridge, metrics and probes.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>

#include "server/service/service.h"
#include "server/system/access.h"
#include "server/system/address.h"
#include "server/system/secrets.h"
#include "server/transport/monitor.h"

namespace steelyard::server {

// What the fronts share. It must outlive them.
struct Backend {
  Service& service;
  Access access = Access();
  std::optional<Tls> tls = {};
  Monitor monitor = {};
  // False while the server starts and while it stops.
  std::atomic<bool> ready = false;
};

// How long calls under way have to end, once the server is stopping.
inline constexpr std::chrono::seconds kGracePeriod(2);

// Serves until it is destroyed.
class Front {
 public:
  virtual ~Front() = default;
};

// If the port of `address` is 0, each sets it to the one that it took.
absl::StatusOr<std::unique_ptr<Front>> ServeGrpc(Backend& backend, Address& address);
absl::StatusOr<std::unique_ptr<Front>> ServeHttp(Backend& backend, Address& address);

inline absl::Status NoThreads() { return OverLimit("the system refuses to make a thread"); }

inline absl::Status CannotListen(const Address& address) {
  return absl::FailedPreconditionError(
      Cat("cannot listen on ", address.Text(), ": it is in use, or is not this machine's to take"));
}

}  // namespace steelyard::server
