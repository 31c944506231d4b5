// HTTP/1.1 with optional TLS. A connection holds no thread, whether it is idle or slow.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/base/status.h"
#include "server/system/address.h"
#include "server/system/secrets.h"

namespace steelyard::server {

inline constexpr size_t kLargestHttpBody = 4 << 20;

// A header that is absent is empty.
struct HttpRequest {
  std::string method;
  // Without its query.
  std::string path;
  std::string host;
  std::string origin;
  std::string authorization;
  std::string content_encoding;
  Address client;
  Address server;
};

struct HttpReply {
  int status = 200;
  const char* type = "text/plain";
  std::string body = {};
};

// What to do with a request whose head has been read.
struct HttpDecision {
  using Respond = std::function<void(HttpReply)>;

  // If set, this is sent, and no body is read.
  std::optional<HttpReply> reply = {};
  // Otherwise this gets the body, or why there is none. It may block. `respond` must be called
  // once, on any thread.
  std::function<void(absl::StatusOr<std::string> body, Respond respond)> handle = {};
};

struct HttpLimits {
  // Beyond this, the connection that has been idle for longest is closed.
  size_t connections;
  // For all the large bodies that are being read or handled.
  size_t body_bytes;
};

class HttpServer {
 public:
  // `decide` must not block. If the port of `address` is 0, it is set to the one that was taken.
  // Null if the address cannot be had.
  static std::unique_ptr<HttpServer> Listen(Address& address, const std::optional<Tls>& tls,
                                            const HttpLimits& limits,
                                            std::function<HttpDecision(const HttpRequest&)> decide);

  virtual ~HttpServer() = default;

  // Waits for one event and handles it, or returns false after Stop(). Thread-safe.
  virtual bool HandleEvent() = 0;
  virtual void Stop() = 0;
};

}  // namespace steelyard::server
