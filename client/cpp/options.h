#pragma once

#include <chrono>
#include <string>

namespace steelyard::client {

// Where a server is, and how to be let in. Empty fields are filled from the environment.
struct ConnectOptions {
  // HOST:PORT or unix:PATH; else $STEELYARD_SERVER. With neither, a private server is started.
  std::string address = {};
  // Else $STEELYARD_TOKEN.
  std::string token = {};
  // A PEM file to trust in place of the system's certificates; else $STEELYARD_TLS_ROOTS.
  std::string tls_roots = {};
  // No TLS, even to another machine. Also set by STEELYARD_INSECURE=1.
  bool insecure = false;
  // How long a call keeps trying a server that is restarting or busy.
  std::chrono::milliseconds patience = std::chrono::seconds(60);

  // For a private server: its threads (0 is every core), and its program. That is else
  // $STEELYARD_SERVER_PROGRAM, or the steelyard-server beside this program or on the PATH.
  int threads = 0;
  std::string server_program = {};
};

// The same options, with the environment's values in the empty fields.
ConnectOptions WithEnvironment(ConnectOptions options);

}  // namespace steelyard::client
