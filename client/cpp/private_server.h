// A steelyard-server that lives as long as this object, and never longer than this process:
// it exits when the pipe to its standard input closes, which kill -9 brings about too.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/options.h"

namespace steelyard::client {

// The one that the options name, else the one beside this program, else a name for the PATH.
std::string FindServerProgram(const ConnectOptions& options);

class PrivateServer {
 public:
  // Returns once the server takes calls.
  static absl::StatusOr<std::unique_ptr<PrivateServer>> Start(const ConnectOptions& options);

  PrivateServer(const PrivateServer&) = delete;
  PrivateServer& operator=(const PrivateServer&) = delete;
  ~PrivateServer();

  const std::string& address() const { return address_; }

 private:
  PrivateServer() = default;

  pid_t process_ = 0;
  pid_t owner_ = 0;
  int lifeline_ = -1;
  std::string address_;
};

}  // namespace steelyard::client
