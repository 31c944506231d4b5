// Where a server listens.
#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"

namespace steelyard::server {

struct Address {
  // `HOST:PORT`, `[IPv6]:PORT` or `unix:PATH`. A lone port, or `localhost`, means 127.0.0.1.
  static absl::StatusOr<Address> Parse(std::string_view text);

  bool is_unix() const { return !path.empty(); }
  // Only this machine can reach it.
  bool is_local() const;
  std::string Text() const;

  std::string host = {};
  int port = 0;
  std::string path = {};
};

// Fails if a server is listening there, or if the path holds something else. gRPC would remove
// another server's socket without a word.
absl::Status CheckSocketIsFree(const std::string& path);

}  // namespace steelyard::server
