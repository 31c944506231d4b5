// The files that guard a server. Errors never repeat their content.
#pragma once

#include <string>

#include "core/base/status.h"
#include "server/system/access.h"

namespace steelyard::server {

// A certificate chain and its key, as PEM.
struct Tls {
  std::string certificate;
  std::string key;
};

// Checks that they are usable and belong together.
absl::StatusOr<Tls> LoadTls(const std::string& certificate_path, const std::string& key_path);

absl::StatusOr<Access> LoadTokens(const std::string& path);

}  // namespace steelyard::server
