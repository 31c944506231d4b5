// Who may call. Immutable once loaded.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace steelyard::server {

struct User {
  // Never empty.
  std::string name;
  // May read, cancel, resume and delete everyone's runs.
  bool admin = false;
};

class Access {
 public:
  // Who is let in without tokens, as the admin `local`.
  enum Tokenless : uint8_t { kOwnerOnly, kEveryAccount };

  explicit Access(Tokenless tokenless = kOwnerOnly) : tokenless_(tokenless) {}

  // Lines of `NAME TOKEN` or `NAME TOKEN admin`; `#` starts a comment. Errors name the line, and
  // never repeat its text.
  static absl::StatusOr<Access> Parse(std::string_view text);

  bool needs_token() const { return !users_.empty(); }
  // If so, a front must check that a connection comes from the account that runs the server.
  bool owner_only() const { return !needs_token() && tokenless_ == kOwnerOnly; }

  // From the value of an `authorization` header: `Bearer TOKEN`, or `Basic` with the token as
  // the password, for HTTP clients that take nothing but a URL.
  absl::StatusOr<const User*> Identify(std::string_view authorization) const;

 private:
  Tokenless tokenless_;
  User local_ = {.name = "local", .admin = true};
  // By the token's SHA-256, so that the time of a look-up tells nothing of any token.
  std::map<std::string, User> users_;
};

}  // namespace steelyard::server
